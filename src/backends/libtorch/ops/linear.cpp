#include "backends/libtorch/ops/gradient_slots.hpp"
#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "backends/libtorch/ops/tensors.hpp"

namespace stint::ops {
namespace {

struct LinearFunction : torch::autograd::Function<LinearFunction> {
  static cpu::Linear kernel_for(const Tensor& input, const Tensor& weight) {
    return {input.numel() / weight.size(1), weight.size(1), weight.size(0)};
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& any_bias, Activation activation) {
    const Tensor bias = any_bias.value_or(Tensor());
    at::DimVector shape(input.sizes());
    shape.back() = weight.size(0);
    Tensor output = at::empty_strided(shape, row_strides(input, shape.back()), input.options());
    kernel_for(input, weight).forward(floats(input), floats(weight), floats(bias), floats(output));
    if (activation.relu) {
      const cpu::DropoutMask mask = draw_mask(activation.dropout);
      cpu::relu_dropout(mask, floats(output), output.numel());
      keep(*context, mask.scale);
    }
    // As in PyTorch, the input of a frozen layer is free to go or to change.
    const Tensor kept_input =
        weight.requires_grad()
            ? input
            : at::empty_strided(input.sizes(), input.strides(), input.options().device(at::kMeta));
    context->save_for_backward({kept_input, weight, bias, activation.relu ? output : Tensor()});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& weight = saved[1];
    const cpu::Linear kernel = kernel_for(input, weight);
    Tensor gradient = with_strides(gradients[0], row_strides(input, kernel.outputs));
    if (const Tensor& output = saved[3]; output.defined()) {
      const Tensor before = at::empty_like(output);
      cpu::rectified_gradient(floats(gradient), floats(output), kept<float>(*context),
                              floats(before), before.numel());
      gradient = before;
    }
    variable_list results(4);
    if (context->needs_input_grad(0)) {
      results[0] = at::empty_strided(input.sizes(), input.strides(), weight.options());
      kernel.input_gradient(floats(gradient), floats(weight), floats(results[0]));
    }
    if (context->needs_input_grad(1)) {
      results[1] = GradientSlots::take(weight);
      kernel.weight_gradient(floats(gradient), floats(input), floats(results[1]));
    }
    if (saved[2].defined() && context->needs_input_grad(2)) {
      results[2] = GradientSlots::take(saved[2]);
      cpu::sum_rows(floats(gradient), kernel.rows, kernel.outputs, floats(results[2]));
    }
    return results;
  }
};

bool suits_linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return is_plain(input) && is_plain(weight) && input.dim() > 0 && weight.dim() == 2 &&
         input.size(-1) == weight.size(1) &&
         (!bias.defined() || is_per_channel(bias, weight.size(0)));
}

Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias,
                    Activation activation) {
  return LinearFunction::apply(as_rows(input), weight.contiguous(), if_defined(bias), activation);
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias,
              Activation activation) {
  if (activation.relu && activation.dropout < 1 && runs_in_cpu_fp32(input) &&
      suits_linear(input, weight, bias)) {
    return plain_linear(input, weight, bias, activation);
  }
  const auto native = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return at::linear(x, w, b);
  };
  const auto in_fp32 = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return suits_linear(x, w, b) ? plain_linear(x, w, b, {}) : native(x, w, b);
  };
  const Tensor output = autocast_product(native, in_fp32, input, weight, bias);
  return dropout(activation.relu ? output.relu() : output, activation.dropout);
}

}  // namespace stint::ops
