#pragma once

#include <string>
#include <vector>

#include "stint/base/range.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// One parameter's place in a flat buffer.
struct Segment {
  std::string name;
  Shape shape;
  Range elements;
};

/// Where each parameter lies in the flat buffers of weights and gradients. Each starts on a cache
/// line, and the gaps hold zeros. Nothing here depends on the rank count.
class FlatLayout {
 public:
  void append(std::string name, Shape shape) {
    constexpr int64_t kAlignment = 16;
    const int64_t begin = divide_up(size(), kAlignment) * kAlignment;
    const int64_t count = element_count(shape);
    segments_.push_back({std::move(name), std::move(shape), {begin, begin + count}});
    parameters_ += count;
  }

  const std::vector<Segment>& segments() const { return segments_; }
  /// With the gaps.
  int64_t size() const { return segments_.empty() ? 0 : segments_.back().elements.end; }
  int64_t parameters() const { return parameters_; }

 private:
  std::vector<Segment> segments_;
  int64_t parameters_ = 0;
};

}  // namespace stint
