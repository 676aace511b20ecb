#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>

namespace stint {

/// Runs this thread's operators as `torch.autocast` does until the end of the scope.
class Autocast {
 public:
  /// "fp32", "bf16" or "fp16".
  explicit Autocast(const std::string& precision);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  static bool is_on();
};

/// A matrix product or a convolution. The bias may be undefined.
using Product =
    std::function<at::Tensor(const at::Tensor& input, const at::Tensor& weight, const at::Tensor&)>;

/// Runs a product under autocast. Where the processor lacks the narrow type, libtorch is many times
/// slower than in fp32, so `in_fp32` gets the rounded operands instead, and its result is rounded.
at::Tensor autocast_product(const Product& native, const Product& in_fp32, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& bias);

}  // namespace stint
