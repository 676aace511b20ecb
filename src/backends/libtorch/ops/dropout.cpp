#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/tensors.hpp"

namespace stint::ops {
namespace {

struct DropoutFunction : torch::autograd::Function<DropoutFunction> {
  static Tensor masked(const Tensor& values, const cpu::DropoutMask& mask) {
    Tensor result = at::empty_like(values);
    cpu::drop(mask, real_of(values).value_or(cpu::Real::kFloat32), address(values), address(result),
              values.numel());
    return result;
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, double rate) {
    keep(*context, draw_mask(rate));
    context->saved_data["strides"] = input.strides();
    return masked(input, kept<cpu::DropoutMask>(*context));
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {masked(with_strides(gradients[0], context->saved_data["strides"].toDimVector()),
                   kept<cpu::DropoutMask>(*context)),
            {}};
  }
};

}  // namespace

Tensor dropout(const Tensor& input, double rate) {
  if (!real_of(input) || rate <= 0 || rate >= 1) return at::dropout(input, rate, /*train=*/true);
  return DropoutFunction::apply(input.is_non_overlapping_and_dense() ? input : input.contiguous(),
                                rate);
}

}  // namespace stint::ops
