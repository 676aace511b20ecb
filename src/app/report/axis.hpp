#pragma once

#include <string>
#include <vector>

namespace stint {

/// Maps values to a range of pixels, with ticks at round numbers.
class Axis {
 public:
  enum class Kind {
    kExact,  ///< It ends at the values.
    kRoomy,  ///< It has a margin, and turns logarithmic for values that span decades.
    kTime,   ///< Of seconds, with ticks at round minutes, hours or days.
  };

  /// `from` and `to` are where `least` and `most` lie.
  Axis(double least, double most, double from, double to, Kind kind);

  double operator()(double value) const;
  const std::vector<double>& ticks() const { return ticks_; }
  std::string label(double tick) const;
  bool is_logarithmic() const { return logarithmic_; }

 private:
  double least_;
  double most_;
  double from_;
  double to_;
  bool logarithmic_;
  /// What labels count in, and its symbol.
  double unit_ = 1;
  std::string symbol_;
  std::vector<double> ticks_;
};

}  // namespace stint
