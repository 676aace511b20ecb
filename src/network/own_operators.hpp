#pragma once

#include "graph.hpp"
#include "stint/ops/ops.hpp"

namespace stint::graph {

/// Lets Stint's operators take the place of libtorch's, node for node. With `needs_layout`, results
/// lie in memory as PyTorch's would.
void use_own_operators(Graph& graph, bool needs_layout);

/// Empty unless it is a dropout node whose rate is a constant.
std::optional<double> dropout_rate(const Node& node);

/// These take the arguments of `aten::linear` and `aten::batch_norm`.
at::Tensor run_linear(const torch::jit::Stack& arguments, ops::Activation activation = {});
at::Tensor run_batch_norm(const torch::jit::Stack& arguments, const at::Tensor& residual = {},
                          bool relu = false);

}  // namespace stint::graph
