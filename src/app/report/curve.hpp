#pragma once

#include <cstdint>
#include <vector>

namespace stint {

struct CurvePoint {
  double x = 0;
  double y = 0;
};

/// Any number of points in bounded memory. When it is full, neighbours merge into their mean.
class Curve {
 public:
  static constexpr size_t kMostPoints = 320;

  void add(CurvePoint point);
  std::vector<CurvePoint> points() const;
  /// How many went into each point.
  int64_t stride() const { return stride_; }

 private:
  std::vector<CurvePoint> sums_;
  int64_t stride_ = 1;
  int64_t in_last_ = 1;
};

}  // namespace stint
