#pragma once

#include <set>

#include "backends/libtorch/network/exported_file.hpp"
#include "backends/libtorch/network/graph.hpp"
#include "backends/libtorch/ops/ops.hpp"

/// The passes that read a graph from its file, analyse it and rewrite it before it runs.
namespace stint::graph {

/// Finds each node's operator by its name, and its arguments by the operator's schema. Every device
/// becomes `device`. Throws InputError, naming the node, for one that cannot or may not run.
Graph read_graph(const ExportedFile& file, at::Device device);

struct Writes {
  /// By slot: whether the graph changes that tensor in place, itself or through a view.
  std::vector<bool> changed;
  /// Whether its results may depend on how tensors lie in memory, as when it writes through a view.
  bool needs_layout = false;
};

Writes find_writes(Graph& graph);

/// Turns off the training flags and the dropout of attention.
void switch_to_evaluation(Graph& graph);
/// Makes the norms that use these buffers run as in evaluation.
void keep_buffers(Graph& graph, const std::set<int>& slots);

/// Gives every batch norm this momentum.
void set_momentum(Graph& graph, double momentum);

/// Null if the node has none.
Operand* training_flag(Node& node);
/// Whether it is a constant that is 0 or false.
bool is_off(const Operand* flag);

/// The slot of the embedding table that an input indexes directly.
std::optional<int> find_embedding_table(Graph& graph, int input);

/// Lets Stint's operators take the place of libtorch's, node for node. With `needs_layout`, results
/// lie in memory as PyTorch's would.
void use_own_operators(Graph& graph, bool needs_layout);

/// Empty unless it is a dropout node whose rate is a constant.
std::optional<double> dropout_rate(const Node& node);

/// These take the arguments of `aten::linear` and `aten::batch_norm`.
at::Tensor run_linear(const torch::jit::Stack& arguments, ops::Activation activation = {});
at::Tensor run_batch_norm(const torch::jit::Stack& arguments, const at::Tensor& residual = {},
                          bool relu = false);

/// Removes dropout nodes with a rate of 0, which in PyTorch return their input itself.
void remove_idle_dropout(Graph& graph);

/// Fuses layers with the sums and activations after them, and removes the copies in
/// `nn.MultiheadAttention`. The results are the same. It skips a graph that needs its layout.
void fuse_nodes(Graph& graph, const Writes& writes);

}  // namespace stint::graph
