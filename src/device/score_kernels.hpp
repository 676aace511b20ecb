#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "device/elementwise.hpp"
#include "device/thread_group.hpp"

/// Kernels that measure one batch's outputs against its targets. See thread_group.hpp.
namespace stint::kernels {

/// For labels, how many are the first choice and how many are among the first five. For float
/// targets, `first` is the sum of the errors, or how many outputs are on the right side.
struct Counts {
  double first;
  double second;
};

inline constexpr size_t kMostOwnMetrics = 12;

/// One lane's result. It is made of 64-bit words, which are all 0 for a lane that did not run.
struct Score {
  int64_t samples;
  int64_t targets_per_sample;
  double mean_loss;
  Counts counts;
  /// Among the batch's outputs, that of the sample with the highest target.
  int64_t place_of_best;
  /// Whether some batch norm had too few values for a variance.
  uint64_t lacked_variance;
  /// The means that a model gives beside its own loss.
  std::array<double, kMostOwnMetrics> own;
};

inline constexpr int64_t kNoPlace = INT64_MAX;

/// Of equal scores the first wins, as in `argmax`.
STINT_HOST_DEVICE bool comes_before(float score, int64_t index, float own, int64_t own_index) {
  return score > own || (score == own && index < own_index);
}

/// How many of `count` scores come before the chosen one.
STINT_HOST_DEVICE int64_t place_of(const float* scores, int64_t count, int64_t chosen) {
  if (std::isnan(scores[chosen])) return kNoPlace;
  int64_t before = 0;
  for (int64_t i = 0; i < count; ++i)
    before += comes_before(scores[i], i, scores[chosen], chosen) ? 1 : 0;
  return before;
}

/// Adds to each label's place how many classes come before it. A score of NaN is not among the
/// first five. The scores are (samples, classes, pixels). A wide group suits a vocabulary, whose
/// scores lie side by side.
template <int GroupSize>
struct PlaceLabels {
  static constexpr int kGroupSize = GroupSize;

  const float* scores;
  const int64_t* labels;
  int64_t count;
  int64_t classes;
  int64_t pixels;
  int32_t* places;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    const float* first = scores + (item / pixels * classes * pixels) + (item % pixels);
    const int64_t label = labels[item];
    // A label that the loss refuses must not turn its assertion into an illegal address.
    const float own = label >= 0 && label < classes ? first[label * pixels] : NAN;
    if (std::isnan(own)) return group.count({0, 5}, &places[item], [](int64_t) { return true; });
    group.count({0, classes}, &places[item], [=, stride = pixels](int64_t i) {
      return comes_before(first[i * stride], i, own, label);
    });
  }
};

/// Each of `ways` items counts every `ways`th label, by its place.
struct CountLabels {
  static constexpr int kGroupSize = 1;

  const int32_t* places;
  int64_t count;
  int64_t ways;
  Counts* partial;

  int64_t items() const { return ways; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    Counts counts{};
    for (int64_t i = item; i < count; i += ways) {
      counts.first += places[i] < 1 ? 1 : 0;
      counts.second += places[i] < 5 ? 1 : 0;
    }
    partial[item] = counts;
  }
};

struct CountReals {
  static constexpr int kGroupSize = 1;

  const float* outputs;
  const float* targets;
  int64_t count;
  bool binary;
  int64_t ways;
  Counts* partial;

  int64_t items() const { return ways; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    Counts counts{};
    for (int64_t i = item; i < count; i += ways) {
      const bool same_side = (outputs[i] > 0) == (targets[i] > 0.5F);
      counts.first += binary ? static_cast<double>(same_side) : std::abs(outputs[i] - targets[i]);
    }
    partial[item] = counts;
  }
};

/// Completes a score, and raises `not_finite` if the loss is NaN or infinite.
struct FoldScore {
  static constexpr int kGroupSize = 1;

  const Counts* partial;
  int64_t ways;
  const float* mean_loss;
  int64_t samples;
  int64_t targets_per_sample;
  /// Null, unless each sample has one float target to rank by.
  const float* outputs;
  const float* targets;
  Score* score;
  uint64_t* not_finite;
  /// How many of the model's own metrics follow the loss.
  int64_t own_metrics = 0;

  static int64_t items() { return 1; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t /*item*/, ThreadGroup /*alone*/) const {
    Score result{samples, targets_per_sample, *mean_loss, {}, kNoPlace, 0, {}};
    for (int64_t i = 0; i < own_metrics; ++i) result.own[i] = mean_loss[i + 1];
    for (int64_t i = 0; i < ways; ++i) {
      result.counts.first += partial[i].first;
      result.counts.second += partial[i].second;
    }
    if (targets != nullptr) {
      int64_t best = 0;
      for (int64_t i = 1; i < samples; ++i) best = targets[i] > targets[best] ? i : best;
      result.place_of_best = place_of(outputs, samples, best);
    }
    *score = result;
    if (!is_finite(*mean_loss)) raise_flag(not_finite);
  }
};

}  // namespace stint::kernels
