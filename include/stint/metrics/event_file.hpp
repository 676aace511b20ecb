#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// The records of a TensorBoard event file. Times are Unix times.
namespace stint::event_file {

using Scalars = std::vector<std::pair<std::string, double>>;

/// It tells a loader that has read earlier files to forget all their steps.
std::string opening(double time);
std::string scalars(double time, int64_t step, const Scalars& values);

}  // namespace stint::event_file
