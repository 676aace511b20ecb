#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace stint {

/// Runs this thread's operators as `torch.autocast` does until the end of the scope.
class Autocast {
 public:
  /// float32 turns it off.
  Autocast(at::ScalarType type, at::DeviceType device);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  at::DeviceType device_;
  bool was_on_;
  at::ScalarType old_type_;
};

/// Whether matrix multiplications of this tensor run in plain fp32 on the CPU.
bool runs_in_cpu_fp32(const at::Tensor& input);

/// A matrix multiplication or a convolution. The bias may be undefined.
using Product =
    std::function<at::Tensor(const at::Tensor& input, const at::Tensor& weight, const at::Tensor&)>;

/// Runs a product under autocast. Where the CPU lacks the narrow type, libtorch is many times
/// slower than in fp32, so `in_fp32` gets the rounded operands instead, and its result is rounded.
/// A GPU always runs `native`.
at::Tensor autocast_product(const Product& native, const Product& in_fp32, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& bias);

}  // namespace stint
