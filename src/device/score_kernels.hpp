#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "device/elementwise.hpp"
#include "device/thread_group.hpp"
#include "device/update_kernels.hpp"

/// Kernels that measure one batch's outputs against its targets. See thread_group.hpp.
namespace stint::kernels {

/// Sums over the targets that count, which are those that are neither ignored nor missing.
struct Counts {
  double targets;
  /// The same, with each label counted by the weight of its class.
  double weight;
  /// Labels that are the first choice, or binary outputs that are on the right side.
  double correct;
  double top5;
  double absolute_error;
  double squared_error;

  STINT_HOST_DEVICE void add(const Counts& other) {
    targets += other.targets;
    weight += other.weight;
    correct += other.correct;
    top5 += other.top5;
    absolute_error += other.absolute_error;
    squared_error += other.squared_error;
  }
};

/// A mean that can be merged with others. Its count is in samples, where a sample with half of its
/// targets ignored is half a sample. A mean with a count of 0 adds nothing.
struct Mean {
  double sum;
  double count;

  STINT_HOST_DEVICE static Mean of(double value, double count) {
    return {count == 0 ? 0 : value * count, count};
  }
  STINT_HOST_DEVICE void add(const Mean& other) {
    sum += other.sum;
    count += other.count;
  }
  /// NaN if the count is 0.
  double value() const { return sum / count; }
};

inline constexpr size_t kMostOwnMetrics = 32;

/// One lane's result. It is made of 64-bit words, which are all 0 for a lane that did not run.
struct Score {
  int64_t samples;
  int64_t targets_per_sample;
  Mean loss;
  /// The loss without smoothing or class weights, for perplexity.
  Mean log_loss;
  Counts counts;
  /// Among the batch's outputs, that of the sample with the highest target.
  int64_t place_of_best;
  /// Whether some batch norm had too few values for a variance.
  uint64_t lacked_variance;
  /// The means that a model gives beside its own loss.
  std::array<Mean, kMostOwnMetrics> own;
};

/// What F1 and IoU are made from. Integers add up alike in any order, so all lanes share one table.
struct ClassCounts {
  uint64_t hits;
  uint64_t predicted;
  uint64_t actual;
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
  const int64_t* labels;
  int64_t count;
  int64_t ignored;
  /// Null if all of the `classes` weigh 1.
  const float* class_weights;
  int64_t classes;
  int64_t ways;
  Counts* partial;

  int64_t items() const { return ways; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    Counts counts{};
    for (int64_t i = item; i < count; i += ways) {
      if (labels[i] == ignored || labels[i] < 0 || labels[i] >= classes) continue;
      counts.targets += 1;
      counts.weight += class_weights != nullptr ? class_weights[labels[i]] : 1;
      counts.correct += places[i] < 1 ? 1 : 0;
      counts.top5 += places[i] < 5 ? 1 : 0;
    }
    partial[item] = counts;
  }
};

/// A target of NaN is missing.
struct CountReals {
  static constexpr int kGroupSize = 1;

  const float* outputs;
  const float* targets;
  int64_t count;
  int64_t ways;
  Counts* partial;

  int64_t items() const { return ways; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    Counts counts{};
    for (int64_t i = item; i < count; i += ways) {
      if (std::isnan(targets[i])) continue;
      const double error = outputs[i] - targets[i];
      counts.add({1, 1, (outputs[i] > 0) == (targets[i] > 0.5F) ? 1.0 : 0.0, 0, std::abs(error),
                  error * error});
    }
    partial[item] = counts;
  }
};

/// Adds each label and its first choice to the table. The scores are (samples, classes, pixels).
struct CountClasses {
  static constexpr int kGroupSize = 1;

  const float* scores;
  const int64_t* labels;
  int64_t count;
  int64_t classes;
  int64_t pixels;
  int64_t ignored;
  ClassCounts* table;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    const int64_t label = labels[item];
    if (label == ignored || label < 0 || label >= classes) return;
    const float* first = scores + (item / pixels * classes * pixels) + (item % pixels);
    int64_t choice = 0;
    for (int64_t i = 1; i < classes; ++i)
      choice = first[i * pixels] > first[choice * pixels] ? i : choice;
    add_one(&table[label].actual);
    add_one(&table[choice].predicted);
    if (choice == label) add_one(&table[label].hits);
  }
};

/// The same for binary targets, which are (samples, labels, pixels). A single label makes two
/// classes, and of several each is one.
struct CountSides {
  static constexpr int kGroupSize = 1;

  const float* outputs;
  const float* targets;
  int64_t count;
  int64_t labels;
  int64_t pixels;
  ClassCounts* table;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    if (std::isnan(targets[item])) return;
    const auto add = [](ClassCounts& counts, bool predicted, bool actual) {
      if (predicted) add_one(&counts.predicted);
      if (actual) add_one(&counts.actual);
      if (predicted && actual) add_one(&counts.hits);
    };
    const bool predicted = outputs[item] > 0;
    const bool actual = targets[item] > 0.5F;
    add(table[item / pixels % labels], predicted, actual);
    if (labels == 1) add(table[1], !predicted, !actual);
  }
};

/// Completes a score, and raises `not_finite` if the loss is NaN or infinite.
struct FoldScore {
  static constexpr int kGroupSize = 1;

  const Counts* partial;
  int64_t ways;
  int64_t samples;
  int64_t targets_per_sample;
  Score* score;
  uint64_t* not_finite;
  /// Sums over the targets that count, divided by the number of all targets. The second may be
  /// null.
  const float* loss = nullptr;
  const float* log_loss = nullptr;
  /// Instead of those: a value and a count for the model's own loss, and then for each metric.
  const double* own = nullptr;
  int64_t own_metrics = 0;
  /// Null, unless each sample has one float target to rank by.
  const float* outputs = nullptr;
  const float* targets = nullptr;

  static int64_t items() { return 1; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t /*item*/, ThreadGroup /*alone*/) const {
    Score result{samples, targets_per_sample, {}, {}, {}, kNoPlace, 0, {}};
    for (int64_t i = 0; i < ways; ++i) result.counts.add(partial[i]);
    if (own != nullptr) {
      result.log_loss = result.loss = Mean::of(own[0], own[1]);
      for (int64_t i = 0; i < own_metrics; ++i)
        result.own[i] = Mean::of(own[(2 * i) + 2], own[(2 * i) + 3]);
    } else {
      const auto size = static_cast<double>(samples);
      const auto each = static_cast<double>(targets_per_sample);
      result.loss = {*loss * size, result.counts.weight / each};
      result.log_loss = {(log_loss != nullptr ? *log_loss : NAN) * size,
                         result.counts.targets / each};
    }
    if (targets != nullptr) {
      int64_t best = 0;
      for (int64_t i = 1; i < samples; ++i)
        best = targets[i] > targets[best] || std::isnan(targets[best]) ? i : best;
      result.place_of_best = place_of(outputs, samples, best);
    }
    *score = result;
    if (!(std::abs(result.loss.sum) <= DBL_MAX && result.loss.count >= 0)) raise_flag(not_finite);
  }
};

/// A lane whose loss is a mean over nothing may have NaN in its gradient. This makes that 0.
struct ClearEmptyLane {
  static constexpr int kGroupSize = kWideGroup;

  const Score* score;
  float* gradient;
  int64_t size;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (score->loss.count != 0) return;
    group.for_each(chunk(item, size),
                   [g = gradient](int64_t i) { g[i] = is_finite(g[i]) ? g[i] : 0; });
  }
};

/// Lanes divide by a step's planned counts, since the real ones are known only after all have run.
/// This finds planned over real, and skips a step that counts nothing or is not finite.
struct WeighStep {
  static constexpr int kGroupSize = 1;

  const Score* scores;
  int64_t lanes;
  double planned_count;
  int64_t planned_samples;
  const uint64_t* not_finite;
  StepFactors* factors;
  uint64_t* skip;

  static int64_t items() { return 1; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t /*item*/, ThreadGroup /*alone*/) const {
    double count = 0;
    int64_t samples = 0;
    for (int64_t i = 0; i < lanes; ++i) {
      count += scores[i].loss.count;
      samples += scores[i].samples;
    }
    *skip = *not_finite != 0 || !(count > 0) ? 1 : 0;
    *factors = {1, 1};
    if (*skip == 0)
      *factors = {planned_count / count,
                  static_cast<double>(planned_samples) / static_cast<double>(samples)};
  }
};

}  // namespace stint::kernels
