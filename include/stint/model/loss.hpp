#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>

namespace stint {

/// Returns the mean loss of a batch.
using Loss = std::function<at::Tensor(const at::Tensor& outputs, const at::Tensor& targets)>;

Loss make_loss(const std::string& name);

}  // namespace stint
