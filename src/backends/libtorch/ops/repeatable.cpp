#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <mutex>
#include <span>

#include "backends/libtorch/ops/axis_weights.hpp"
#include "backends/libtorch/ops/ops.hpp"

namespace stint::ops {
namespace {

using at::Tensor;

/// One call of an operator. The first argument of a backward pass is the gradient.
struct KernelCall {
  std::string_view name;
  std::span<const c10::IValue> arguments;

  const Tensor& tensor(size_t i) const { return arguments[i].toTensor(); }
  bool named(std::string_view part) const { return name.find(part) != std::string_view::npos; }
  /// The last axes of the tensors, which it works on.
  int64_t axes() const { return named("3d") ? 3 : 1 + static_cast<int64_t>(named("2d")); }
};

Tensor through_axes(const KernelCall& call, at::IntArrayRef input_shape,
                    const std::function<AxisWeights(int64_t)>& weights_of) {
  Tensor gradient = call.tensor(0);
  const int64_t first = gradient.dim() - call.axes();
  for (int64_t i = 0; i < call.axes(); ++i)
    gradient = input_gradient(gradient, first + i, input_shape[first + i], weights_of(i));
  return gradient.to(call.tensor(0).scalar_type());
}

/// (gradient, output_size, input_size, align_corners, a factor for each axis)
Tensor resize_backward(const KernelCall& call) {
  const std::vector<int64_t> input_shape = call.arguments[2].toIntVector();
  const bool antialias = call.named("_aa");
  // The forward pass then copies, whatever the factors are.
  if (!antialias && call.tensor(0).sizes() == input_shape) return call.tensor(0).clone();
  return through_axes(call, input_shape, [&](int64_t i) {
    return Resize{call.named("cubic"), antialias, call.arguments[3].toBool(),
                  call.arguments[4 + i].toOptional<double>().value_or(0)};
  });
}

/// (gradient, input)
Tensor adaptive_average_backward(const KernelCall& call) {
  return through_axes(call, call.tensor(1).sizes(), [](int64_t) { return AdaptiveAverage{}; });
}

/// (gradient, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
Tensor window_average_backward(const KernelCall& call) {
  return through_axes(call, call.tensor(1).sizes(), [&](int64_t i) {
    const auto own = [&](size_t argument) {
      std::vector<int64_t> values = call.arguments[argument].toIntVector();
      if (values.empty()) values = call.arguments[2].toIntVector();
      return values[values.size() == 1 ? 0 : i];
    };
    const int64_t divisor = call.arguments[7].toOptional<int64_t>().value_or(0);
    return WindowAverage{own(2), own(3), own(4), call.arguments[6].toBool(),
                         i > 0 && divisor != 0 ? 1 : divisor};
  });
}

/// (gradient, input, ..., indices). libtorch's `scatter_add` has a fixed order.
Tensor maximum_backward(const KernelCall& call) {
  const auto planes = [&](const Tensor& values) { return values.flatten(-call.axes()); };
  const Tensor& input = call.tensor(1);
  Tensor result = at::zeros(input.sizes(), input.options());
  planes(result).scatter_add_(-1, planes(call.arguments.back().toTensor()), planes(call.tensor(0)));
  return result;
}

/// (gradient, input, padding), where the padding starts with the last axis. libtorch's `index_add`
/// has a fixed order.
Tensor padding_backward(const KernelCall& call) {
  const std::vector<int64_t> padding = call.arguments[2].toIntVector();
  Tensor gradient = call.tensor(0);
  for (int64_t i = 0; i < call.axes(); ++i) {
    const int64_t axis = gradient.dim() - 1 - i;
    const int64_t last = call.tensor(1).size(axis) - 1;
    const int64_t first = -padding[2 * i];
    const Tensor places =
        at::arange(first, first + gradient.size(axis), gradient.options().dtype(at::kLong));
    const Tensor sources =
        call.named("reflection") ? last - (last - places.abs()).abs() : places.clamp(0, last);
    at::DimVector shape(gradient.sizes());
    shape[axis] = last + 1;
    gradient = gradient.new_zeros(shape).index_add_(axis, sources, gradient);
  }
  return gradient;
}

/// (input, targets, weights, reduction, ignore_index)
Tensor loss_per_pixel(const KernelCall& call) {
  const Tensor& targets = call.tensor(1);
  const auto weights = call.arguments[2].toOptional<Tensor>();
  const int64_t reduction = call.arguments[3].toInt();
  const int64_t ignored = call.arguments[4].toInt();
  Tensor losses = std::get<0>(
      at::nll_loss2d_forward(call.tensor(0), targets, weights, at::Reduction::None, ignored));
  if (reduction == at::Reduction::None) return losses;
  if (reduction == at::Reduction::Sum) return losses.sum();
  Tensor counts = targets != ignored;
  if (weights && weights->defined()) counts = weights->index({targets * counts}) * counts;
  return losses.sum() / counts.sum();
}

/// (input, grid). cuDNN's backward pass adds in any order and does not say so. libtorch's own does,
/// and is then refused by name.
Tensor sample_without_cudnn(const KernelCall& call) {
  return at::grid_sampler_2d(call.tensor(0), call.tensor(1), /*interpolation_mode=*/0,
                             /*padding_mode=*/0, /*align_corners=*/true);
}

template <Tensor (*Kernel)(const KernelCall&)>
void call_boxed(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t count = op.schema().arguments().size();
  Tensor result = Kernel({op.schema().name(), std::span(*stack).last(count)});
  torch::jit::drop(*stack, count);
  stack->emplace_back(std::move(result));
}

template <Tensor (*Kernel)(const KernelCall&)>
void replace_kernels(torch::Library& library, std::initializer_list<const char*> names) {
  for (const char* name : names)
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&call_boxed<Kernel>>());
}

/// Under autograd's key for the device, which comes first and which libtorch leaves free. The
/// replacements are made of operators that autograd can follow.
void replace_all_kernels(c10::DeviceType device) {
  const auto key =
      device == at::kCUDA ? c10::DispatchKey::AutogradCUDA : c10::DispatchKey::AutogradCPU;
  static auto& library = *new torch::Library(torch::Library::IMPL, "aten", key, __FILE__, __LINE__);
  replace_kernels<resize_backward>(
      library, {"upsample_linear1d_backward", "upsample_bilinear2d_backward",
                "upsample_trilinear3d_backward", "upsample_bicubic2d_backward",
                "_upsample_bilinear2d_aa_backward", "_upsample_bicubic2d_aa_backward"});
  replace_kernels<adaptive_average_backward>(
      library, {"_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward"});
  replace_kernels<window_average_backward>(library, {"avg_pool3d_backward"});
  replace_kernels<maximum_backward>(
      library, {"adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward",
                "max_pool3d_with_indices_backward", "fractional_max_pool2d_backward",
                "fractional_max_pool3d_backward"});
  replace_kernels<padding_backward>(
      library,
      {"replication_pad1d_backward", "replication_pad2d_backward", "replication_pad3d_backward",
       "reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward"});
  replace_kernels<loss_per_pixel>(library, {"nll_loss2d"});
  replace_kernels<sample_without_cudnn>(library, {"cudnn_grid_sampler"});
}

}  // namespace

void use_repeatable_kernels(c10::DeviceType device) {
  static std::once_flag once;
  std::call_once(once, replace_all_kernels, device);
}

}  // namespace stint::ops
