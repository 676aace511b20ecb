#pragma once

#include <string>
#include <vector>

#include "base/range.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// One tensor's place in a flat buffer.
struct Segment {
  std::string name;
  Shape shape;
  Range elements;
};

/// Where each trained parameter lies in the flat buffers of weights and gradients. Each starts on a
/// cache line, and the gaps hold zeros. Nothing here depends on the rank count.
///
/// The model's own running statistics follow. Their "gradient" is the change that a step makes, so
/// one exchange serves both.
class FlatLayout {
 public:
  /// Before any `append_statistics`.
  void append(std::string name, Shape shape) {
    const Range elements = take(element_count(shape));
    segments_.push_back({std::move(name), std::move(shape), elements});
    parameters_ += elements.size();
    statistics_begin_ = size_;
  }
  Range append_statistics(int64_t count) { return take(count); }

  const std::vector<Segment>& segments() const { return segments_; }
  Range statistics() const { return {statistics_begin_, size_}; }
  /// With the gaps.
  int64_t size() const { return size_; }
  int64_t parameters() const { return parameters_; }

 private:
  Range take(int64_t count) {
    constexpr int64_t kAlignment = 16;
    const int64_t begin = divide_up(size_, kAlignment) * kAlignment;
    size_ = begin + count;
    return {begin, size_};
  }

  std::vector<Segment> segments_;
  int64_t parameters_ = 0;
  int64_t statistics_begin_ = 0;
  int64_t size_ = 0;
};

}  // namespace stint
