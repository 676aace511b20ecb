#include "stint/model/dense.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <oneapi/dnnl/dnnl.h>
#include <torch/csrc/autograd/custom_function.h>

#include <mutex>
#include <span>

#include "stint/base/error.hpp"
#include "stint/device/kernels.hpp"
#include "stint/model/gradient_slots.hpp"

namespace stint {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::span<float> floats_of(const at::Tensor& tensor) {
  return {tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())};
}

/// `product = a * b` for contiguous matrices, each taken as it is ('N') or transposed ('T').
void multiply(char form_a, const at::Tensor& a, char form_b, const at::Tensor& b,
              const at::Tensor& product) {
  const dnnl_status_t status =
      dnnl_sgemm(form_a, form_b, product.size(0), product.size(1), a.size(form_a == 'N' ? 1 : 0),
                 1.0F, a.const_data_ptr<float>(), a.size(1), b.const_data_ptr<float>(), b.size(1),
                 0.0F, product.data_ptr<float>(), product.size(1));
  if (status != dnnl_success) throw Error("oneDNN could not multiply two matrices");
}

uint64_t draw_key() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->random64();
}

struct DenseFunction : torch::autograd::Function<DenseFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const std::optional<at::Tensor>& any_bias,
                            bool activate, double rate) {
    const at::Tensor bias = any_bias.value_or(at::Tensor());
    TORCH_CHECK(input.dim() == 2 && input.size(1) == weight.size(1), "a layer of ", weight.size(1),
                " inputs was given the shape ", input.sizes());
    at::Tensor output = at::empty({input.size(0), weight.size(0)}, input.options());
    multiply('N', input, 'T', weight, output);
    if (activate) {
      const DropoutMask mask = rate > 0 ? DropoutMask::with_rate(rate, draw_key()) : DropoutMask{};
      kernels::bias_relu_dropout(floats_of(bias), mask, floats_of(output));
      context->saved_data["scale"] = static_cast<double>(mask.scale);
    } else if (bias.defined()) {
      kernels::add_bias(floats_of(bias), floats_of(output));
    }
    context->save_for_backward({input, weight, bias, activate ? output : at::Tensor()});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    at::Tensor gradient = gradients[0].contiguous();
    if (const at::Tensor& output = saved[3]; output.defined()) {
      const at::Tensor before = at::empty_like(gradient);
      kernels::relu_dropout_backward(floats_of(gradient), floats_of(output),
                                     static_cast<float>(context->saved_data["scale"].toDouble()),
                                     floats_of(before));
      gradient = before;
    }
    variable_list results(5);
    if (context->needs_input_grad(0)) {
      results[0] = at::empty_like(input);
      multiply('N', gradient, 'N', weight, results[0]);
    }
    if (context->needs_input_grad(1)) {
      results[1] = GradientSlots::take(weight);
      multiply('T', gradient, 'N', input, results[1]);
    }
    if (saved[2].defined() && context->needs_input_grad(2)) {
      results[2] = GradientSlots::take(saved[2]);
      kernels::sum_rows(floats_of(gradient), floats_of(results[2]));
    }
    return results;
  }
};

}  // namespace

at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  return DenseFunction::apply(input.contiguous(), weight.contiguous(),
                              bias.defined() ? std::optional(bias.contiguous()) : std::nullopt,
                              false, 0.0);
}

at::Tensor dense_relu_dropout(const at::Tensor& input, const at::Tensor& weight,
                              const at::Tensor& bias, double rate) {
  return DenseFunction::apply(input.contiguous(), weight.contiguous(),
                              std::optional(bias.contiguous()), true, rate);
}

}  // namespace stint
