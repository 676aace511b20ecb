#include "sources/transform/geometry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "stint/base/error.hpp"

namespace stint {
namespace {

using Kind = Transform::Kind;

constexpr int64_t kMostValues = int64_t{1} << 29U;

/// Halves go to the even side, as in Python.
int64_t rounded(double value) { return std::llrint(value); }

void crop_centre(AxisMap& axis, int64_t size) {
  const int64_t spare = axis.size() - size;
  axis.crop(spare >= 0 ? rounded(static_cast<double>(spare) / 2) : spare / 2, size);
}

}  // namespace

Shape Geometry::shape() const {
  Shape shape;
  for (const AxisMap& axis : axes_) shape.push_back(axis.size());
  return shape;
}

void Geometry::refuse(const Transform& transform) const {
  throw InputError(fmt::format("{} does not fit a sample whose size, without channels, is {}",
                               transform.text(), shape_text(shape())));
}

template <typename Change>
void Geometry::for_each_size(const Shape& sizes, Change change) {
  const size_t first = sizes.size() == 1 ? 0 : axes_.size() - sizes.size();
  for (size_t i = first; i < axes_.size(); ++i)
    change(axes_[i], sizes[sizes.size() == 1 ? 0 : i - first]);
}

void Geometry::add(const Transform& transform, Draws draws) {
  if (axes_.empty() || transform.size.size() > axes_.size()) refuse(transform);
  if (transform.kind == Kind::kResize) {
    resize(transform.size);
  } else if (transform.kind == Kind::kCenterCrop) {
    for_each_size(transform.size, crop_centre);
  } else if (transform.kind == Kind::kRandomCrop) {
    const auto padding = static_cast<int64_t>(transform.arguments[0][0]);
    for_each_size(transform.size, [&](const AxisMap& axis, int64_t size) {
      if (size > axis.size() + (2 * padding)) refuse(transform);
    });
    for_each_size(transform.size, [&](AxisMap& axis, int64_t size) {
      axis.crop(draws.below(axis.size() + (2 * padding) - size + 1) - padding, size);
    });
  } else if (transform.kind == Kind::kRandomResizedCrop) {
    random_resized_crop(transform, draws);
  } else {
    auto axis = static_cast<int64_t>(transform.arguments[1][0]);
    if (axis < 0) axis += std::ssize(axes_);
    if (axis < 0 || axis >= std::ssize(axes_)) refuse(transform);
    if (draws.uniform() < transform.arguments[0][0]) axes_[axis].flip();
  }
  double values = 1;
  for (const AxisMap& axis : axes_) values *= static_cast<double>(axis.size());
  if (values > kMostValues) {
    throw InputError(fmt::format("{} makes a sample of {}, which has over 2^29 values",
                                 transform.text(), shape_text(shape())));
  }
}

void Geometry::resize(Shape sizes) {
  if (sizes.size() == 1 && axes_.size() > 1) {
    const int64_t height = axes_[axes_.size() - 2].size();
    const int64_t width = axes_.back().size();
    sizes = {sizes[0] * height / std::min(height, width),
             sizes[0] * width / std::min(height, width)};
  }
  for_each_size(sizes, [&](AxisMap& axis, int64_t size) {
    if (size > kMostValues / 32) {
      throw InputError(fmt::format("resize makes a side of {}, which is over 2^24", size));
    }
    axis.resize(size);
  });
}

void Geometry::random_resized_crop(const Transform& transform, Draws& draws) {
  constexpr int kTries = 10;
  if (axes_.size() < 2) refuse(transform);
  AxisMap& rows = axes_[axes_.size() - 2];
  AxisMap& columns = axes_.back();
  const auto height = static_cast<double>(rows.size());
  const auto width = static_cast<double>(columns.size());
  const std::vector<double>& scale = transform.arguments[0];
  const std::vector<double>& ratio = transform.arguments[1];
  const auto crop_at_random = [&] {
    const double area = height * width * draws.uniform(scale[0], scale[1]);
    const double aspect = std::exp(draws.uniform(std::log(ratio[0]), std::log(ratio[1])));
    const int64_t high = rounded(std::sqrt(area / aspect));
    const int64_t wide = rounded(std::sqrt(area * aspect));
    if (high < 1 || high > rows.size() || wide < 1 || wide > columns.size()) return false;
    rows.crop(draws.below(rows.size() - high + 1), high);
    columns.crop(draws.below(columns.size() - wide + 1), wide);
    return true;
  };
  int tries = 0;
  while (tries < kTries && !crop_at_random()) ++tries;
  if (tries == kTries) {
    // The largest central part whose ratio is allowed.
    const auto keep = [](AxisMap& axis, double most) {
      const int64_t size = std::clamp<int64_t>(rounded(most), 1, axis.size());
      axis.crop((axis.size() - size) / 2, size);
    };
    keep(rows, width / ratio[0]);
    keep(columns, height * ratio[1]);
  }
  rows.resize(transform.size.front());
  columns.resize(transform.size.back());
}

}  // namespace stint
