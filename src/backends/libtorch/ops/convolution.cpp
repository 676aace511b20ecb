#include <ATen/autocast_mode.h>

#include "backends/libtorch/ops/gradient_slots.hpp"
#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "backends/libtorch/ops/tensors.hpp"

namespace stint::ops {
namespace {

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

cpu::Convolution convolution_of(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                const Window& window) {
  const auto shape = [](const Tensor& t) {
    return std::array{t.size(0), t.size(1), t.size(2), t.size(3)};
  };
  return {real_of(input).value_or(cpu::Real::kFloat32),
          shape(input),
          shape(weight),
          window.stride,
          window.padding,
          window.dilation,
          window.groups,
          bias.defined()};
}

struct ConvolutionFunction : torch::autograd::Function<ConvolutionFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& any_bias, const Window& window) {
    const Tensor bias = any_bias.value_or(Tensor());
    const cpu::Convolution kernel = convolution_of(input, weight, bias, window);
    Tensor output = at::empty(kernel.output_shape(), input.options(), kChannelsLast);
    kernel.forward(address(input), floats(weight), floats(bias), address(output));
    context->save_for_backward({input, weight, bias});
    keep(*context, window);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& weight = saved[1];
    const Tensor& bias = saved[2];
    const cpu::Convolution kernel = convolution_of(input, weight, bias, kept<Window>(*context));
    const Tensor gradient =
        with_strides(gradients[0], c10::get_channels_last_strides_2d(gradients[0].sizes()));
    variable_list results(4);
    if (context->needs_input_grad(1) || (bias.defined() && context->needs_input_grad(2))) {
      results[1] = GradientSlots::take(weight);
      if (bias.defined()) results[2] = GradientSlots::take(bias);
      kernel.weight_gradient(address(gradient), address(input), floats(results[1]),
                             floats(results[2]));
    }
    // Last, so that it is still in the cache for the layer before.
    if (context->needs_input_grad(0)) {
      results[0] = at::empty(input.sizes(), input.options(), kChannelsLast);
      kernel.input_gradient(address(gradient), floats(weight), address(results[0]));
    }
    return results;
  }
};

/// False for invalid arguments too, so that libtorch reports the error.
bool suits_convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Window& window) {
  if (!real_of(input) || !is_plain(weight) || input.dim() != 4 || weight.dim() != 4 ||
      window.groups < 1 || input.size(1) != weight.size(1) * window.groups ||
      weight.size(0) % window.groups != 0 ||
      (bias.defined() && !is_per_channel(bias, weight.size(0)))) {
    return false;
  }
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const int64_t reach = (window.dilation[axis] * (weight.size(2 + axis) - 1)) + 1;
    return window.stride[axis] > 0 && window.dilation[axis] > 0 && window.padding[axis] >= 0 &&
           window.padding[axis] < reach &&
           input.size(2 + axis) + (2 * window.padding[axis]) >= reach;
  });
}

Tensor own_convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Window& window) {
  // A kernel as large as the image is a matrix multiplication, which is much faster.
  if (is_plain(input) && window.groups == 1 && window.padding == Window().padding &&
      input.sizes().slice(1) == weight.sizes().slice(1)) {
    const auto rows = [](const Tensor& images) { return images.permute({0, 2, 3, 1}).flatten(1); };
    return linear(rows(input), rows(weight), bias).view({input.size(0), weight.size(0), 1, 1});
  }
  return ConvolutionFunction::apply(input, weight.contiguous(), if_defined(bias), window);
}

}  // namespace

std::pair<Tensor, Tensor> in_one_layout(const Tensor& input, const Tensor& weight) {
  if (input.dim() != 4 || weight.dim() != 4 || input.scalar_type() == at::kDouble)
    return {input, weight};
  const at::DeviceType device = input.device().type();
  const bool narrow = at::autocast::is_autocast_enabled(device);
  const auto format =
      narrow || at::globalContext().allowTF32CuDNN() ? kChannelsLast : at::MemoryFormat::Contiguous;
  const auto arranged = [&](const Tensor& values) {
    const at::ScalarType type =
        narrow ? at::autocast::get_autocast_dtype(device) : values.scalar_type();
    return values.to(type, /*non_blocking=*/false, /*copy=*/false, format);
  };
  return {arranged(input), arranged(weight)};
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Window& window) {
  const auto libtorchs = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return at::conv2d(x, w, b, window.stride, window.padding, window.dilation, window.groups);
  };
  if (!input.is_cpu()) {
    const auto [x, w] = in_one_layout(input, weight);
    return libtorchs(x, w, bias);
  }
  const auto in_fp32 = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return is_plain(x) && suits_convolution(x, w, b, window) ? own_convolution(x, w, b, window)
                                                             : libtorchs(x, w, b);
  };
  // This one is for bfloat16. The weights are rounded as they are laid out for it.
  const auto native = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return suits_convolution(x, w, b, window) ? own_convolution(x.to(at::kBFloat16), w, b, window)
                                              : libtorchs(x, w, b);
  };
  return autocast_product(native, in_fp32,
                          input.dim() == 4 ? input.contiguous(kChannelsLast) : input, weight, bias);
}

}  // namespace stint::ops
