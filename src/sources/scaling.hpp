#pragma once

#include <span>

#include "data/source.hpp"
#include "sources/common/format.hpp"
#include "sources/transform/transform_list.hpp"

namespace stint {

/// One side's stored samples, and how they are to be read.
struct ScaledSide {
  const char* name;
  /// Only the first `rows` are used.
  const Source& source;
  int64_t rows;
  TransformList transforms;
  /// The source's, in which `choose_scales` sets each field's divisor.
  Schema schema;
  /// Whether the run's last launch had this very data, and so has checked it.
  bool is_known = false;
};

struct Scales {
  /// For the run to keep.
  Json kept;
  std::vector<std::string> notes;
  std::vector<std::string> upgrades;
};

/// Collective. Bytes that are pictures are divided by 255, as inputs and as targets, and bytes that
/// are only 0 and 1 are not. The training data decides, or the run if it has decided before, and
/// all other data is brought to that scale. Throws AgreedError, naming both, where it cannot be.
Scales choose_scales(const Communicator& ranks, std::span<ScaledSide> sides,
                     const DataRequest& request, const Json& earlier, const Poll& poll);

}  // namespace stint
