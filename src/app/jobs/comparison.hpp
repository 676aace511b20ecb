#pragma once

#include <string>
#include <vector>

#include "io/file_system.hpp"

namespace stint {

struct Comparison {
  bool is_same;
  /// The verdict, and then what differs in the runs' settings, data and machines.
  std::vector<std::string> lines;
};

/// By the runs' records and their furthest whole checkpoints. Reads only.
Comparison compare_runs(FileSystem& files, const Path& first, const Path& second);

}  // namespace stint
