#include "app/report/curve.hpp"

namespace stint {

void Curve::add(CurvePoint point) {
  if (in_last_ == stride_) {
    if (sums_.size() == kMostPoints) {
      for (size_t i = 0; i < kMostPoints / 2; ++i)
        sums_[i] = {sums_[2 * i].x + sums_[(2 * i) + 1].x, sums_[2 * i].y + sums_[(2 * i) + 1].y};
      sums_.resize(kMostPoints / 2);
      stride_ *= 2;
    }
    sums_.emplace_back();
    in_last_ = 0;
  }
  sums_.back().x += point.x;
  sums_.back().y += point.y;
  ++in_last_;
}

std::vector<CurvePoint> Curve::points() const {
  std::vector<CurvePoint> means;
  for (const CurvePoint& sum : sums_) {
    const auto count = static_cast<double>(&sum == &sums_.back() ? in_last_ : stride_);
    means.push_back({sum.x / count, sum.y / count});
  }
  return means;
}

}  // namespace stint
