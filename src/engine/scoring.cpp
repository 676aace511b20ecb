#include "scoring.hpp"

#include <ATen/ATen.h>

#include <algorithm>

namespace stint {
namespace {

/// Enough to keep a GPU busy, and few enough for one thread to add up.
constexpr int64_t kMostWays = 4096;

}  // namespace

Scorer::Scorer(Device& device, LossConfig loss)
    : device_(device), loss_(std::move(loss)), partial_(device.buffer<passes::Counts>(kMostWays)) {}

void Scorer::score(const at::Tensor& mean_loss, const at::Tensor& outputs,
                   const at::Tensor& targets, ScorePlace into) {
  const at::Tensor scores = outputs.detach().contiguous();
  const int64_t count = targets.numel();
  passes::FoldScore fold{.partial = partial_.data(),
                         .ways = std::min(count, kMostWays),
                         .mean_loss = mean_loss.const_data_ptr<float>(),
                         .samples = targets.size(0),
                         .targets_per_sample = count / targets.size(0),
                         .outputs = scores.const_data_ptr<float>(),
                         .targets = nullptr,
                         .score = into.score,
                         .not_finite = into.not_finite};
  if (targets.is_floating_point()) {
    const bool binary = loss_.name == "bce";
    device_.run(passes::CountReals{fold.outputs, targets.const_data_ptr<float>(), count, binary,
                                   fold.ways, partial_.data()});
    if (!binary && fold.targets_per_sample == 1) fold.targets = targets.const_data_ptr<float>();
  } else {
    device_.run(passes::CountLabels{fold.outputs, targets.const_data_ptr<int64_t>(), count,
                                    scores.numel() / count, fold.targets_per_sample, fold.ways,
                                    partial_.data()});
  }
  device_.run(fold);
}

void Scorer::take(const OwnLoss& own, int64_t samples, ScorePlace into) {
  std::vector<at::Tensor> values{own.loss.detach()};
  for (const auto& [name, value] : own.metrics) values.push_back(value.to(own.loss.device()));
  const at::Tensor means = at::stack(values);
  device_.run(passes::FoldScore{nullptr, 0, means.const_data_ptr<float>(), samples, 1, nullptr,
                                nullptr, into.score, into.not_finite, std::ssize(own.metrics)});
}

/// A sample with several targets, such as a label for each pixel, counts by its share of them.
Tally Scorer::tally_of(const passes::Score& score) const {
  if (score.samples == 0) return {};
  Tally tally{.samples = score.samples,
              .batches = 1,
              .loss = score.mean_loss * static_cast<double>(score.samples)};
  const auto per_sample = static_cast<double>(score.targets_per_sample);
  const bool counts_hits = target_kind_of(loss_) == TargetKind::kClass || loss_.name == "bce";
  tally[counts_hits ? Metric::kAccuracy : Metric::kMae] = score.counts.first / per_sample;
  tally[Metric::kTop5] = score.counts.second / per_sample;
  tally[Metric::kRankTop1] = score.place_of_best < 1 ? 1 : 0;
  tally[Metric::kRankTop5] = score.place_of_best < 5 ? 1 : 0;
  for (size_t i = 0; i < tally.own.size(); ++i)
    tally.own[i] = score.own[i] * static_cast<double>(score.samples);
  return tally;
}

}  // namespace stint
