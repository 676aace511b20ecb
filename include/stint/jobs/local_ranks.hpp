#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stint {

/// Runs this program with `arguments` on `ranks` ranks of this machine, and returns the job's exit
/// code. A stop signal goes straight to a rank, since mpirun would kill the ranks before they
/// saved.
int run_local_ranks(int64_t ranks, const std::vector<std::string>& arguments);

}  // namespace stint
