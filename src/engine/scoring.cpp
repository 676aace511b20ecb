#include "scoring.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "stint/model/loss.hpp"
#include "torch_device.hpp"

namespace stint {
namespace {

/// Enough to keep a GPU busy, and few enough for one thread to add up.
constexpr int64_t kMostWays = 4096;

at::Tensor places_of_labels(Device& device, const at::Tensor& scores, const at::Tensor& labels) {
  const int64_t classes = scores.size(1);
  const int64_t pixels = labels.numel() / scores.size(0);
  at::Tensor places = at::empty({labels.numel()}, scores.options().dtype(at::kInt));
  const std::span<int32_t> room(places.data_ptr<int32_t>(), labels.numel());
  device.zero(room);
  const auto run = [&]<int Team>() {
    device.run(passes::PlaceLabels<Team>{scores.const_data_ptr<float>(),
                                         labels.const_data_ptr<int64_t>(), labels.numel(), classes,
                                         pixels, room.data()});
  };
  const bool wide = device.is_gpu() && pixels == 1 && classes >= passes::kWideTeam;
  wide ? run.template operator()<passes::kWideTeam>() : run.template operator()<1>();
  return places;
}

}  // namespace

Scorer::Scorer(Device& device, LossConfig loss)
    : device_(device), loss_(std::move(loss)), partial_(device.buffer<passes::Counts>(kMostWays)) {}

void Scorer::score(const at::Tensor& mean_loss, const at::Tensor& outputs,
                   const at::Tensor& targets, ScorePlace into) {
  const at::Tensor rows =
      targets.is_floating_point() ? at::Tensor() : as_label_rows(outputs.detach());
  const at::Tensor scores = (rows.defined() ? rows : outputs.detach()).contiguous();
  const at::Tensor loss = mean_loss.detach().to(scores.device());
  const int64_t count = targets.numel();
  passes::FoldScore fold{.partial = partial_.data(),
                         .ways = std::min(count, kMostWays),
                         .mean_loss = loss.const_data_ptr<float>(),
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
    const at::Tensor places = places_of_labels(device_, scores, targets);
    device_.run(
        passes::CountLabels{places.const_data_ptr<int32_t>(), count, fold.ways, partial_.data()});
  }
  device_.run(fold);
}

void Scorer::take(const OwnLoss& own, int64_t samples, ScorePlace into) {
  // A model may return any of them on the host.
  const c10::Device place = torch_device(device_);
  std::vector<at::Tensor> values{own.loss.detach().to(place)};
  for (const auto& [name, value] : own.metrics) values.push_back(value.to(place));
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
