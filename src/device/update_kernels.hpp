#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "device/elementwise.hpp"
#include "device/thread_group.hpp"

/// The optimizer's kernels. Each covers all tensors of a rank's shard at once. See
/// thread_group.hpp.
namespace stint::kernels {

/// Sums over flat buffers go by blocks that end at multiples of this, and so do shards.
inline constexpr int64_t kBlock = 256;

/// Some elements of one tensor that this rank owns.
struct OwnedRange {
  /// In the flat weights and gradient.
  Range elements;
  /// Where it begins in the rank's optimizer state, which has no room for other ranks' elements.
  int64_t own_begin;
  int64_t tensor;
};

/// The sum of the squares of each range, which lies within one block.
struct BlockSquares {
  static constexpr int kGroupSize = 1;

  const OwnedRange* ranges;
  int64_t count;
  /// By tensor: what to add to a block's number in the flat buffer to get its place in `sums`.
  const int64_t* shifts;
  const float* values;
  double* sums;

  int64_t items() const { return count; }

  /// The order of the additions is fixed, whatever the width of the vectors.
  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    constexpr int kWays = 16;
    const auto [begin, end] = ranges[item].elements;
    const auto square = [in = values](int64_t i) { return static_cast<double>(in[i]) * in[i]; };
    std::array<double, kWays> ways{};
    int64_t i = begin;
    for (; i + kWays <= end; i += kWays) {
      for (int way = 0; way < kWays; ++way) ways[way] += square(i + way);
    }
    double sum = 0;
    for (int way = 0; way < kWays; ++way) sum += ways[way] + (i + way < end ? square(i + way) : 0);
    sums[shifts[ranges[item].tensor] + (begin / kBlock)] = sum;
  }
};

/// Adds the values of each range, first to last.
struct RangeSums {
  static constexpr int kGroupSize = 1;

  const Range* ranges;
  int64_t count;
  const double* values;
  double* sums;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup /*alone*/) const {
    double total = 0;
    for (int64_t i = ranges[item].begin; i < ranges[item].end; ++i) total += values[i];
    sums[item] = total;
  }
};

/// What a step's sums are multiplied by, once its real counts are known. Both are exactly 1 unless
/// something was left out.
struct StepFactors {
  double gradient;
  double statistics;
};

/// Finds the norm of the gradient times `unscale`, and the factor that also clips it to `limit`.
struct ClipScale {
  static constexpr int kGroupSize = 1;

  const double* squares;
  int64_t tensors;
  double unscale;
  double limit;
  double* norm;
  float* scale;
  const StepFactors* factors = nullptr;

  static int64_t items() { return 1; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t /*item*/, ThreadGroup /*alone*/) const {
    double total = 0;
    for (int64_t i = 0; i < tensors; ++i) total += squares[i];
    const double factor = factors != nullptr ? unscale * factors->gradient : unscale;
    *norm = factor * std::sqrt(total);
    *scale = static_cast<float>(factor * std::min(1.0, limit / (*norm + 1e-6)));
  }
};

/// What one update does to one tensor. The kernel fills in the gradient's scale.
struct TensorStep {
  enum class Rule { kNone, kAdam, kLamb, kSgd, kMomentum, kAdd };

  Rule rule = Rule::kNone;
  AdamStep adam = {};
  LambStep lamb = {};
  SgdStep sgd = {};
};

/// What the kernels of one update share. They change nothing if `*skip` is not 0.
struct UpdateTarget {
  const OwnedRange* ranges;
  int64_t count;
  /// By tensor.
  const TensorStep* steps;
  const uint64_t* skip;
  float* gradient;
  float* weights;
};

/// LAMB only turns the gradient into a direction here.
struct Update {
  static constexpr int kGroupSize = kWideGroup;

  UpdateTarget target;
  std::array<float*, 2> slots;
  float gradient_scale;
  /// If set, it takes the place of `gradient_scale`.
  const float* clipped_scale;
  const StepFactors* factors = nullptr;

  int64_t items() const { return target.count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (*target.skip != 0) return;
    const OwnedRange range = target.ranges[item];
    TensorStep step = target.steps[range.tensor];
    const StepFactors by = factors != nullptr ? *factors : StepFactors{1, 1};
    step.adam.moments.gradient_scale = step.lamb.moments.gradient_scale = step.sgd.gradient_scale =
        clipped_scale != nullptr ? *clipped_scale
                                 : static_cast<float>(gradient_scale * by.gradient);
    float* g = target.gradient + range.elements.begin;
    float* w = target.weights + range.elements.begin;
    float* m = slots[0] != nullptr ? slots[0] + range.own_begin : nullptr;
    float* v = slots[1] != nullptr ? slots[1] + range.own_begin : nullptr;
    const Range all{0, range.elements.end - range.elements.begin};
    group.claim(w, all);
    using Rule = TensorStep::Rule;
    if (step.rule == Rule::kAdam) {
      group.for_each(all,
                     [=, s = step.adam](int64_t i) { adam_element(s, g[i], w[i], m[i], v[i]); });
    } else if (step.rule == Rule::kLamb) {
      group.for_each(all,
                     [=, s = step.lamb](int64_t i) { lamb_element(s, g[i], w[i], m[i], v[i]); });
    } else if (step.rule == Rule::kSgd) {
      group.for_each(all, [=, s = step.sgd](int64_t i) { sgd_element(s, g[i], w[i]); });
    } else if (step.rule == Rule::kMomentum) {
      group.for_each(all, [=, s = step.sgd](int64_t i) { momentum_element(s, g[i], w[i], m[i]); });
    } else if (step.rule == Rule::kAdd) {
      group.for_each(all,
                     [=, f = static_cast<float>(by.statistics)](int64_t i) { w[i] += f * g[i]; });
    }
  }
};

/// Moves the weights along LAMB's direction, by each tensor's trust ratio.
struct LambFinish {
  static constexpr int kGroupSize = kWideGroup;

  UpdateTarget target;
  double lr;
  const double* weight_squares;
  const double* direction_squares;

  int64_t items() const { return target.count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    const OwnedRange range = target.ranges[item];
    if (*target.skip != 0 || target.steps[range.tensor].rule != TensorStep::Rule::kLamb) return;
    const double largest_norm = 10;
    const double weight = std::sqrt(weight_squares[range.tensor]);
    const double direction = std::sqrt(direction_squares[range.tensor]);
    const double trust =
        weight == 0 || direction == 0 ? 1 : std::min(weight, largest_norm) / direction;
    SgdStep step;
    step.lr = static_cast<float>(lr * trust);
    group.for_each(range.elements, [step, g = target.gradient, w = target.weights](int64_t i) {
      sgd_element(step, g[i], w[i]);
    });
  }
};

}  // namespace stint::kernels
