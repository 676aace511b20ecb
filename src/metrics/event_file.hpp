#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// The records of a TensorBoard event file. Times are Unix times.
namespace stint::event_file {

using Scalars = std::vector<std::pair<std::string, double>>;

/// The first records of a file. They tell a loader to forget earlier files from `step` on.
std::string opening(double time, int64_t step);
std::string scalars(double time, int64_t step, const Scalars& values);

}  // namespace stint::event_file
