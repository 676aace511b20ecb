#pragma once

#include <functional>
#include <set>

#include "backends/libtorch/engine/batch_tensors.hpp"
#include "backends/libtorch/engine/outputs.hpp"
#include "backends/libtorch/network/network.hpp"

namespace stint {

/// These learn about a model of any kind by running it on a few samples.

using RunModel = std::function<Outputs(const std::vector<at::Tensor>& arguments)>;

/// The parameters that train, but that no gradient of `loss` reaches.
std::vector<std::string> unread_parameters(const at::Tensor& loss,
                                           const std::vector<NetworkTensor>& tensors);

/// The last matrix or filter on each path to the output that `compute` gives.
std::vector<const NetworkTensor*> find_heads(const std::function<at::Tensor()>& compute,
                                             const std::vector<NetworkTensor>& tensors);

/// "first" or "last": the axis of a sample's output along which each place has its own row of the
/// head's weights. Empty unless just one does.
std::string find_class_axis(const std::function<at::Tensor()>& compute,
                            const std::vector<NetworkTensor>& tensors);

/// The named outputs of one axis whose length does not follow the batch's.
std::set<std::string> find_vectors(const RunModel& run, const std::vector<at::Tensor>& arguments);

/// The places of the outputs that change with the last argument.
std::set<size_t> outputs_that_use_targets(const RunModel& run, std::vector<at::Tensor> arguments);

/// Each argument with its first sample once more at the end.
std::vector<at::Tensor> with_one_more_sample(std::vector<at::Tensor> arguments);

}  // namespace stint
