#pragma once

#include "bridge.hpp"
#include "data/sampler.hpp"
#include "sources/run_data.hpp"

namespace stint {

/// The rows of one side of data that Stint reads itself.
struct FileRows {
  Dataset dataset;
  int64_t seed;
  /// If above 0, reading refuses a token that is not below it.
  int64_t vocabulary = 0;
};

/// The indices of one rank's lanes, in the order of their use.
struct LanePlan {
  Sampler sampler;
  Range lanes;
  int64_t step;
  bool repeats;
  int64_t lane = lanes.begin;
};

/// Stands in for rows that Python reads, so that the core's samplers can count them.
Dataset blank_rows(int64_t size);

}  // namespace stint
