#include "backends/libtorch/ops/sync_batch_norm.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

namespace stint {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

thread_local const SyncedNorms* current = nullptr;

/// All but the channels.
std::vector<int64_t> other_axes(const Tensor& input) {
  std::vector<int64_t> axes{0};
  for (int64_t axis = 2; axis < input.dim(); ++axis) axes.push_back(axis);
  return axes;
}

Tensor by_channel(const Tensor& values, const Tensor& input) {
  std::vector<int64_t> shape(input.dim(), 1);
  shape[1] = -1;
  return values.to(at::kFloat).view(shape);
}

/// Takes the statistics of all ranks as given, and allows for them in the backward pass.
struct Standardise : torch::autograd::Function<Standardise> {
  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& mean,
                        const Tensor& inverse_deviation, const Tensor& count) {
    Tensor output = (input - by_channel(mean, input)) * by_channel(inverse_deviation, input);
    context->save_for_backward({output, inverse_deviation, count});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor& output = saved[0];
    const Tensor& gradient = gradients[0];
    const std::vector<int64_t> axes = other_axes(output);
    const Tensor means =
        current->gather(at::stack({gradient.sum(axes), (gradient * output).sum(axes)})).sum(0) /
        saved[2];
    return {(gradient - by_channel(means[0], output) - (output * by_channel(means[1], output))) *
                by_channel(saved[1], output),
            {},
            {},
            {}};
  }
};

}  // namespace

SyncedNorms::SyncedNorms(Transport& ranks, bool has_samples)
    : ranks_(ranks), has_samples_(has_samples) {
  current = this;
}

SyncedNorms::~SyncedNorms() { current = nullptr; }

bool SyncedNorms::is_on() { return current != nullptr; }

Tensor SyncedNorms::gather(const Tensor& own) const {
  std::vector<int64_t> shape = own.sizes().vec();
  shape.insert(shape.begin(), ranks_.size());
  const Tensor all = at::zeros(shape, own.options().dtype(at::kFloat));
  if (has_samples_) all[ranks_.rank()].copy_(own);
  ranks_.all_gather({all.data_ptr<float>(), static_cast<size_t>(all.numel())});
  return all.to(at::kDouble);
}

Tensor SyncedNorms::normalise(const Tensor& input, const ops::Norm& norm) {
  const auto given_or = [&](const Tensor& given, double fill) {
    return given.defined() ? given
                           : at::full({input.size(1)}, fill, input.options().dtype(at::kFloat));
  };
  const Tensor weight = given_or(norm.weight, 1);
  const Tensor bias = given_or(norm.bias, 0);
  const Tensor wide = input.to(at::kFloat);
  const auto [own_variance, own_mean] = at::var_mean(wide.detach(), other_axes(input), false);
  const int64_t own_count = input.numel() / input.size(1);
  const std::vector<Tensor> ranks =
      current->gather(at::stack({at::full_like(own_mean, own_count), own_mean, own_variance}))
          .unbind(1);
  const Tensor count = ranks[0].sum(0);
  const Tensor divisor = count.clamp_min(1);
  const Tensor shares = ranks[0] / divisor;
  const Tensor mean = (shares * ranks[1]).sum(0);
  const Tensor variance = (shares * (ranks[2] + (ranks[1] - mean).square())).sum(0);
  given_or(norm.running_mean, 0).lerp_(mean.to(at::kFloat), norm.momentum);
  given_or(norm.running_var, 1)
      .lerp_((variance * count / (count - 1)).to(at::kFloat), norm.momentum);
  const Tensor standard = Standardise::apply(wide, mean, (variance + norm.eps).rsqrt(), divisor);
  return ((standard * by_channel(weight, input)) + by_channel(bias, input)).to(input.scalar_type());
}

}  // namespace stint
