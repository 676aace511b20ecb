#include "backends/libtorch/engine/scoring.hpp"

#include <ATen/ATen.h>

#include <algorithm>

namespace stint {
namespace {

/// The most partial sums: enough to keep a GPU busy, and few enough for one thread to add up.
constexpr int64_t kMostWays = 4096;

}  // namespace

int64_t binary_labels_in(const Shape& target) {
  return target.size() == 1 || target.size() > 2 ? target.front() : 1;
}

Scorer::Scorer(Device& device)
    : device_(device), partial_(device.buffer<kernels::Counts>(kMostWays)) {}

void Scorer::score(const at::Tensor& loss, const at::Tensor& log_loss, const LossInputs& batch,
                   ScorePlace into) {
  const at::Tensor on_device = loss.detach().to(batch.targets.device());
  kernels::FoldScore fold{};
  fold.samples = batch.targets.size(0);
  fold.targets_per_sample = batch.targets.numel() / fold.samples;
  fold.loss = on_device.const_data_ptr<float>();
  if (log_loss.defined()) fold.log_loss = log_loss.const_data_ptr<float>();
  count_and_fold(fold, batch, into);
}

void Scorer::score(const OwnMeans& own, const LossInputs& batch, const at::Tensor& targets,
                   ScorePlace into) {
  kernels::FoldScore fold{};
  fold.samples = targets.size(0);
  fold.targets_per_sample = targets.numel() / fold.samples;
  fold.own = own.pairs.const_data_ptr<double>();
  fold.own_metrics = own.pairs.size(0) - 1;
  count_and_fold(fold, batch, into);
}

void Scorer::count_and_fold(kernels::FoldScore fold, const LossInputs& batch, ScorePlace into) {
  const int64_t count = batch.targets.numel();
  fold.partial = partial_.data();
  fold.score = into.score;
  fold.not_finite = into.not_finite;
  if (!batch.outputs.defined()) return device_.run(fold);
  fold.ways = std::min(count, kMostWays);
  const bool is_real = batch.targets.is_floating_point();
  const at::Tensor rows = is_real ? at::Tensor() : as_label_rows(batch.outputs.detach());
  const at::Tensor scores = (rows.defined() ? rows : batch.outputs.detach()).contiguous();
  if (is_real) {
    const float* outputs = scores.const_data_ptr<float>();
    const float* targets = batch.targets.const_data_ptr<float>();
    device_.run(kernels::CountReals{outputs, targets, count, fold.ways, partial_.data()});
    if (fold.targets_per_sample == 1)
      std::tie(fold.outputs, fold.targets) = std::pair(outputs, targets);
    if (into.classes != nullptr) {
      const int64_t labels = binary_labels_in(batch.targets.sizes().slice(1).vec());
      device_.run(kernels::CountSides{outputs, targets, count, labels,
                                      fold.targets_per_sample / labels, into.classes});
    }
  } else {
    count_labels(scores, batch, fold.ways, into);
  }
  device_.run(fold);
}

void Scorer::count_labels(const at::Tensor& scores, const LossInputs& batch, int64_t ways,
                          ScorePlace into) {
  const int64_t count = batch.targets.numel();
  const int64_t classes = scores.size(1);
  const int64_t pixels = count / scores.size(0);
  const float* values = scores.const_data_ptr<float>();
  const int64_t* labels = batch.targets.const_data_ptr<int64_t>();
  const at::Tensor room = at::empty({count}, scores.options().dtype(at::kInt));
  const std::span<int32_t> places(room.data_ptr<int32_t>(), count);
  device_.zero(places);
  const auto place = [&]<int ThreadGroup>() {
    device_.run(
        kernels::PlaceLabels<ThreadGroup>{values, labels, count, classes, pixels, places.data()});
  };
  const bool wide = device_.is_gpu() && pixels == 1 && classes >= kernels::kWideGroup;
  wide ? place.template operator()<kernels::kWideGroup>() : place.template operator()<1>();
  const float* weights =
      batch.class_weights.defined() ? batch.class_weights.const_data_ptr<float>() : nullptr;
  device_.run(kernels::CountLabels{places.data(), labels, count, batch.ignored_label, weights,
                                   classes, ways, partial_.data()});
  if (into.classes != nullptr)
    device_.run(kernels::CountClasses{values, labels, count, classes, pixels, batch.ignored_label,
                                      into.classes});
}

}  // namespace stint
