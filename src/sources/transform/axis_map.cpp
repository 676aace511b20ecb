#include "sources/transform/axis_map.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stint {

AxisMap::Taps AxisMap::operator[](int64_t place) const {
  if (table_.empty()) return {start_ + (place * step_), weights_};
  const Entry& entry = table_[place];
  return {entry.first, std::span(weights_).subspan(entry.weights_at, entry.count)};
}

Range AxisMap::reach_of(Range places) const {
  Range reach;
  for (int64_t place = places.begin; place < places.end; ++place) {
    const Taps taps = (*this)[place];
    const Range own{taps.first, taps.first + std::ssize(taps.weights)};
    if (own.empty()) continue;
    reach =
        reach.empty() ? own : Range{std::min(reach.begin, own.begin), std::max(reach.end, own.end)};
  }
  return reach;
}

Range AxisMap::reach() const {
  if (table_.empty()) {
    return step_ == 1 ? Range{start_, start_ + size_} : Range{start_ + 1 - size_, start_ + 1};
  }
  const Range reach = reach_of({0, size_});
  return reach.empty() ? Range{0, 1} : reach;
}

void AxisMap::crop(int64_t start, int64_t size) {
  const Range inside = intersect({start, start + size}, {0, size_});
  if (table_.empty() && inside.size() == size) {
    start_ += start * step_;
  } else {
    std::vector<Entry> kept(size);
    for (int64_t place = inside.begin; place < inside.end; ++place)
      kept[place - start] = table_.empty() ? Entry{(*this)[place].first, 0, 1} : table_[place];
    table_ = std::move(kept);
  }
  size_ = size;
}

void AxisMap::flip() {
  start_ += (size_ - 1) * step_;
  step_ = -step_;
  std::ranges::reverse(table_);
}

void AxisMap::resize(int64_t size) {
  if (size == size_) return;
  const double scale = static_cast<double>(size_) / static_cast<double>(size);
  const double radius = std::max(scale, 1.0);
  std::vector<Entry> table;
  std::vector<float> weights;
  std::vector<double> sums;
  for (int64_t place = 0; place < size; ++place) {
    const double centre = scale * (static_cast<double>(place) + 0.5);
    const Range near =
        intersect({std::llround(centre - radius), std::llround(centre + radius)}, {0, size_});
    const Range reach = reach_of(near);
    sums.assign(reach.size(), 0);
    double total = 0;
    for (int64_t other = near.begin; other < near.end; ++other) {
      const double weight = 1 - (std::abs(static_cast<double>(other) + 0.5 - centre) / radius);
      total += weight;
      const Taps taps = (*this)[other];
      for (size_t i = 0; i < taps.weights.size(); ++i)
        sums[taps.first - reach.begin + i] += weight * taps.weights[i];
    }
    table.push_back({reach.begin, weights.size(), sums.size()});
    for (const double sum : sums) weights.push_back(static_cast<float>(sum / total));
  }
  table_ = std::move(table);
  weights_ = std::move(weights);
  size_ = size;
}

bool AxisMap::is_padded(int64_t place) const {
  const std::span<const float> weights = (*this)[place].weights;
  return std::reduce(weights.begin(), weights.end()) < 0.999F;
}

void AxisMap::keep_nearest() {
  for (Entry& entry : table_) {
    if (entry.count == 0) continue;
    const auto weights = std::span(weights_).subspan(entry.weights_at, entry.count);
    // Of two equal ones the last, as in PyTorch's `nearest-exact`.
    const auto from_end = std::max_element(weights.rbegin(), weights.rend()) - weights.rbegin();
    const bool is_padding = std::reduce(weights.begin(), weights.end()) < 0.499F;
    entry = {entry.first + std::ssize(weights) - 1 - from_end, 0, is_padding ? 0U : 1U};
  }
  weights_ = {1};
}

}  // namespace stint
