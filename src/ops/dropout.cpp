#include "stint/ops/ops.hpp"
#include "tensors.hpp"

namespace stint::ops {
namespace {

struct DropoutFunction : torch::autograd::Function<DropoutFunction> {
  static Tensor masked(const Tensor& values, const kernels::DropoutMask& mask) {
    Tensor result = at::empty_like(values);
    kernels::drop(mask, real_of(values).value_or(kernels::Real::kFloat32), address(values),
                  address(result), values.numel());
    return result;
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, double rate) {
    keep(*context, draw_mask(rate));
    context->saved_data["strides"] = input.strides();
    return masked(input, kept<kernels::DropoutMask>(*context));
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {masked(with_strides(gradients[0], context->saved_data["strides"].toDimVector()),
                   kept<kernels::DropoutMask>(*context)),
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
