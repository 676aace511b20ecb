#include <cmath>

#include "backends/libtorch/ops/gradient_slots.hpp"
#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/sync_batch_norm.hpp"
#include "backends/libtorch/ops/tensors.hpp"

namespace stint::ops {
namespace {

/// The means, and then the inverse deviations. In training it moves the running statistics.
Tensor statistics_for(const cpu::BatchNorm& kernel, const Norm& norm) {
  Tensor statistics = at::empty({2, kernel.channels}, norm.weight.options());
  float* mean = floats(statistics);
  float* second = mean + kernel.channels;
  float* running_mean = floats(norm.running_mean);
  float* running_var = floats(norm.running_var);
  if (norm.training) {
    kernel.measure(mean, second);
    const double unbias = static_cast<double>(kernel.rows) / static_cast<double>(kernel.rows - 1);
    const auto follow = [&](float& running, double value) {
      running = static_cast<float>(((1 - norm.momentum) * running) + (norm.momentum * value));
    };
    for (int64_t c = 0; c < kernel.channels; ++c) {
      follow(running_mean[c], mean[c]);
      follow(running_var[c], second[c] * unbias);
    }
  } else {
    std::copy_n(running_mean, kernel.channels, mean);
    std::copy_n(running_var, kernel.channels, second);
  }
  for (int64_t c = 0; c < kernel.channels; ++c)
    second[c] = static_cast<float>(1 / std::sqrt(second[c] + norm.eps));
  return statistics;
}

struct BatchNormFunction : torch::autograd::Function<BatchNormFunction> {
  struct Form {
    bool adds;
    bool rectifies;
  };

  static cpu::BatchNorm kernel_for(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                   bool relu) {
    return {real_of(input).value_or(cpu::Real::kFloat32),
            input.numel() / input.size(1),
            input.size(1),
            address(input),
            floats(weight),
            floats(bias),
            relu};
  }

  static cpu::BatchNorm::Statistics halves_of(const Tensor& statistics) {
    return {floats(statistics), floats(statistics) + statistics.size(1)};
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const Tensor& bias, const std::optional<Tensor>& residual, const Norm& norm,
                        bool relu) {
    const cpu::BatchNorm kernel = kernel_for(input, weight, bias, relu);
    const Tensor statistics = statistics_for(kernel, norm);
    const Tensor other = residual ? with_strides(*residual, input.strides()) : Tensor();
    Tensor output = at::empty_like(input);
    kernel.forward(halves_of(statistics), address(other), address(output));
    context->save_for_backward(
        {input, weight, bias, statistics, residual && relu ? output : Tensor()});
    keep(*context, Form{residual.has_value(), relu});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& output = saved[4];
    const auto form = kept<Form>(*context);
    const Tensor gradient = with_strides(gradients[0], input.strides());
    variable_list results{at::empty_like(input),
                          GradientSlots::take(saved[1]),
                          GradientSlots::take(saved[2]),
                          output.defined() ? at::empty_like(input) : Tensor(),
                          {},
                          {}};
    kernel_for(input, saved[1], saved[2], form.rectifies)
        .backward(
            halves_of(saved[3]), address(gradient), address(output),
            {address(results[0]), floats(results[1]), floats(results[2]), address(results[3])});
    if (form.adds && !form.rectifies) results[3] = gradient;
    return results;
  }
};

bool suits_batch_norm(const Tensor& input, const Norm& norm) {
  if (!real_of(input) || input.dim() < 2 || !input.is_non_overlapping_and_dense() ||
      input.stride(1) != 1 || input.numel() == input.size(1)) {
    return false;
  }
  // The kernel's backward pass is for training.
  return (norm.training || !at::GradMode::is_enabled()) &&
         std::ranges::all_of(
             std::array{&norm.weight, &norm.bias, &norm.running_mean, &norm.running_var},
             [&](const Tensor* values) { return is_per_channel(*values, input.size(1)); });
}

}  // namespace

Tensor batch_norm(const Tensor& input, const Norm& norm, const Tensor& residual, bool relu) {
  Tensor output;
  if (norm.training && SyncedNorms::is_on()) {
    output = SyncedNorms::normalise(input, norm);
  } else if (!suits_batch_norm(input, norm)) {
    output = at::batch_norm(input, norm.weight, norm.bias, norm.running_mean, norm.running_var,
                            norm.training, norm.momentum, norm.eps, /*cudnn_enabled=*/true);
  } else if (!residual.defined() ||
             (is_plain(residual, input.scalar_type()) && residual.sizes() == input.sizes())) {
    return BatchNormFunction::apply(input, norm.weight, norm.bias, if_defined(residual), norm,
                                    relu);
  } else {
    output = batch_norm(input, norm);
  }
  if (residual.defined()) output = output + residual;
  return relu ? output.relu_() : output;
}

}  // namespace stint::ops
