#include "app/report/axis.hpp"

#include <fmt/format.h>

#include <cmath>

namespace stint {
namespace {

/// 1, 2 or 5 times a power of ten.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

}  // namespace

Axis::Axis(double least, double most, double from, double to, Kind kind)
    : least_(least),
      most_(most),
      from_(from),
      to_(to),
      logarithmic_(kind == Kind::kRoomy && least > 0 && most >= 50 * least) {
  constexpr double kMostTicks = 7;
  if (logarithmic_) {
    least_ = std::log10(least);
    most_ = std::log10(most);
  }
  if (most_ - least_ <= 1e-5 * std::abs(most_)) {
    const double room = most_ == 0 ? 1 : std::abs(most_) / 2;
    least_ -= room;
    most_ += room;
  }
  const double margin = kind == Kind::kRoomy ? (most_ - least_) / 20 : 0;
  least_ -= margin;
  most_ += margin;

  using Units = std::vector<std::pair<double, const char*>>;
  const Units units = kind == Kind::kTime
                          ? Units{{0, " s"}, {60, " min"}, {3600, " h"}, {86400, " d"}}
                          : Units{{1e3, "k"}, {1e6, "M"}, {1e9, "G"}};
  for (const auto& [unit, symbol] : units) {
    if (!logarithmic_ && most_ >= 5 * unit)
      std::tie(unit_, symbol_) = std::pair(std::max(1.0, unit), symbol);
  }
  const double wanted = (most_ - least_) / kMostTicks;
  const double step = logarithmic_ ? std::ceil(wanted) : unit_ * round_step(wanted / unit_);
  const double first = std::ceil(least_ / step);
  for (int i = 0; i <= kMostTicks && (first + i) * step <= most_; ++i)
    ticks_.push_back(logarithmic_ ? std::pow(10, (first + i) * step) : (first + i) * step);
}

double Axis::operator()(double value) const {
  return std::lerp(from_, to_,
                   ((logarithmic_ ? std::log10(value) : value) - least_) / (most_ - least_));
}

std::string Axis::label(double tick) const {
  return tick == 0 ? "0" : fmt::format("{:.6g}{}", tick / unit_, symbol_);
}

}  // namespace stint
