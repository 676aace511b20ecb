#include "scoring.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace stint {
namespace {

using Floats = std::span<const float>;

/// How many of `count` scores, `stride` apart, come before the chosen one. Of equal scores the
/// first wins, as in `argmax`.
int64_t place_of(const float* scores, int64_t count, int64_t stride, int64_t chosen) {
  const float own = scores[chosen * stride];
  if (std::isnan(own)) return std::numeric_limits<int64_t>::max();
  int64_t before = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float other = scores[i * stride];
    before += other > own || (other == own && i < chosen) ? 1 : 0;
  }
  return before;
}

/// A sample with a label for each pixel counts by the share of its pixels.
void score_classes(Floats scores, std::span<const int64_t> labels, Tally& tally) {
  const int64_t pixels = std::ssize(labels) / tally.samples;
  const int64_t classes = std::ssize(scores) / std::ssize(labels);
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const int64_t place = place_of(&scores[(i / pixels * classes * pixels) + (i % pixels)], classes,
                                   pixels, labels[i]);
    tally[Metric::kAccuracy] += place < 1 ? 1 : 0;
    tally[Metric::kTop5] += place < 5 ? 1 : 0;
  }
  for (double& sum : tally.sums) sum /= static_cast<double>(pixels);
}

void score_reals(Floats outputs, Floats targets, bool binary, Tally& tally) {
  double sum = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool same_side = (outputs[i] > 0) == (targets[i] > 0.5F);
    sum += binary ? static_cast<double>(same_side) : std::abs(outputs[i] - targets[i]);
  }
  const int64_t per_sample = std::ssize(outputs) / tally.samples;
  tally[binary ? Metric::kAccuracy : Metric::kMae] = sum / static_cast<double>(per_sample);
  if (binary || per_sample > 1) return;
  const int64_t place = place_of(outputs.data(), tally.samples, 1,
                                 std::ranges::max_element(targets) - targets.begin());
  tally[Metric::kRankTop1] = place < 1 ? 1 : 0;
  tally[Metric::kRankTop5] = place < 5 ? 1 : 0;
}

}  // namespace

Tally score_batch(const LossConfig& config, double mean_loss, const at::Tensor& outputs,
                  const at::Tensor& targets) {
  const int64_t samples = targets.size(0);
  Tally tally{.samples = samples, .batches = 1, .loss = mean_loss * static_cast<double>(samples)};
  const at::Tensor contiguous = outputs.detach().contiguous();
  const Floats scores(contiguous.const_data_ptr<float>(), contiguous.numel());
  const auto count = static_cast<size_t>(targets.numel());
  if (targets.is_floating_point()) {
    score_reals(scores, {targets.const_data_ptr<float>(), count}, config.name == "bce", tally);
  } else {
    score_classes(scores, {targets.const_data_ptr<int64_t>(), count}, tally);
  }
  return tally;
}

}  // namespace stint
