#pragma once

#include <vector>

#include "sources/transform/axis_map.hpp"
#include "sources/transform/draws.hpp"
#include "sources/transform/transform_list.hpp"

namespace stint {

/// The crops, flips and resizes that were drawn for one sample, as one map per spatial axis.
class Geometry {
 public:
  explicit Geometry(const Shape& spatial) : axes_(spatial.begin(), spatial.end()) {}

  /// Throws InputError if the transform does not fit the shape so far.
  void add(const Transform& transform, Draws draws);

  const std::vector<AxisMap>& axes() const { return axes_; }
  Shape shape() const;

  /// The same without any blending, for labels.
  Geometry nearest() const {
    Geometry result = *this;
    for (AxisMap& axis : result.axes_) axis.keep_nearest();
    return result;
  }

 private:
  /// Calls `change(axis, size)` for the last axes, or for all if there is one size.
  template <typename Change>
  void for_each_size(const Shape& sizes, Change change);

  void resize(Shape sizes);
  void random_resized_crop(const Transform& transform, Draws& draws);
  [[noreturn]] void refuse(const Transform& transform) const;

  std::vector<AxisMap> axes_;
};

}  // namespace stint
