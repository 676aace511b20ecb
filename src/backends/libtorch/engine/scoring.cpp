#include "backends/libtorch/engine/scoring.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "backends/libtorch/engine/torch_device.hpp"
#include "backends/libtorch/model/loss.hpp"

namespace stint {
namespace {

/// The most partial sums: enough to keep a GPU busy, and few enough for one thread to add up.
constexpr int64_t kMostWays = 4096;

at::Tensor places_of_labels(Device& device, const at::Tensor& scores, const at::Tensor& labels) {
  const int64_t classes = scores.size(1);
  const int64_t pixels = labels.numel() / scores.size(0);
  at::Tensor places = at::empty({labels.numel()}, scores.options().dtype(at::kInt));
  const std::span<int32_t> room(places.data_ptr<int32_t>(), labels.numel());
  device.zero(room);
  const auto run = [&]<int ThreadGroup>() {
    device.run(kernels::PlaceLabels<ThreadGroup>{scores.const_data_ptr<float>(),
                                                 labels.const_data_ptr<int64_t>(), labels.numel(),
                                                 classes, pixels, room.data()});
  };
  const bool wide = device.is_gpu() && pixels == 1 && classes >= kernels::kWideGroup;
  wide ? run.template operator()<kernels::kWideGroup>() : run.template operator()<1>();
  return places;
}

}  // namespace

Scorer::Scorer(Device& device, Objective::Counts counts)
    : device_(device), counts_(counts), partial_(device.buffer<kernels::Counts>(kMostWays)) {}

void Scorer::score(const at::Tensor& mean_loss, const at::Tensor& outputs,
                   const at::Tensor& targets, ScorePlace into) {
  const at::Tensor rows =
      targets.is_floating_point() ? at::Tensor() : as_label_rows(outputs.detach());
  const at::Tensor scores = (rows.defined() ? rows : outputs.detach()).contiguous();
  const at::Tensor loss = mean_loss.detach().to(scores.device());
  const int64_t count = targets.numel();
  kernels::FoldScore fold{.partial = partial_.data(),
                          .ways = std::min(count, kMostWays),
                          .mean_loss = loss.const_data_ptr<float>(),
                          .samples = targets.size(0),
                          .targets_per_sample = count / targets.size(0),
                          .outputs = scores.const_data_ptr<float>(),
                          .targets = nullptr,
                          .score = into.score,
                          .not_finite = into.not_finite};
  if (targets.is_floating_point()) {
    const bool binary = counts_ == Objective::Counts::kRightSides;
    device_.run(kernels::CountReals{fold.outputs, targets.const_data_ptr<float>(), count, binary,
                                    fold.ways, partial_.data()});
    if (!binary && fold.targets_per_sample == 1) fold.targets = targets.const_data_ptr<float>();
  } else {
    const at::Tensor places = places_of_labels(device_, scores, targets);
    device_.run(
        kernels::CountLabels{places.const_data_ptr<int32_t>(), count, fold.ways, partial_.data()});
  }
  device_.run(fold);
}

void Scorer::take(const OwnLoss& own, int64_t samples, ScorePlace into) {
  // A model may return any of them on the host.
  const c10::Device place = torch_device(device_);
  std::vector<at::Tensor> values{own.loss.detach().to(place)};
  for (const auto& [name, value] : own.metrics) values.push_back(value.to(place));
  const at::Tensor means = at::stack(values);
  device_.run(kernels::FoldScore{nullptr, 0, means.const_data_ptr<float>(), samples, 1, nullptr,
                                 nullptr, into.score, into.not_finite, std::ssize(own.metrics)});
}

}  // namespace stint
