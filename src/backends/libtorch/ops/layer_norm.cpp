#include "backends/libtorch/ops/gradient_slots.hpp"
#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/tensors.hpp"

namespace stint::ops {
namespace {

struct LayerNormFunction : torch::autograd::Function<LayerNormFunction> {
  static cpu::LayerNorm kernel_for(const Tensor& input, const Tensor& weight,
                                   const Tensor& statistics) {
    return {statistics.size(0), weight.size(0), floats(input), floats(weight), floats(statistics)};
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const Tensor& bias, double eps) {
    const Tensor statistics = at::empty({input.numel() / weight.size(0), 2}, input.options());
    Tensor output = at::empty_like(input);
    kernel_for(input, weight, statistics)
        .forward(floats(bias), static_cast<float>(eps), floats(output));
    context->save_for_backward({input, weight, bias, statistics});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor gradient = with_strides(gradients[0], saved[0].strides());
    variable_list results{
        at::empty_like(saved[0]), GradientSlots::take(saved[1]), GradientSlots::take(saved[2]), {}};
    kernel_for(saved[0], saved[1], saved[3])
        .backward(floats(gradient), floats(results[0]), floats(results[1]), floats(results[2]));
    return results;
  }
};

}  // namespace

Tensor layer_norm(const Tensor& input, at::IntArrayRef shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  if (is_plain(input) && input.dim() > 0 && shape.size() == 1 && shape[0] == input.size(-1) &&
      shape[0] % cpu::LayerNorm::kStep == 0 && is_per_channel(weight, shape[0]) &&
      is_per_channel(bias, shape[0])) {
    return LayerNormFunction::apply(as_rows(input), weight, bias, eps);
  }
  return at::layer_norm(input, shape, weight, bias, eps);
}

}  // namespace stint::ops
