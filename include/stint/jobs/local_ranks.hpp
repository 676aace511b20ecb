#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stint {

/// Runs this program with `arguments` on `ranks` ranks of this machine, and returns the job's exit
/// code. A stop signal goes straight to a rank, since mpirun would kill the ranks before they
/// saved.
int run_local_ranks(int64_t ranks, const std::vector<std::string>& arguments);

/// What a rank that ends in order should exit with. Under `run_local_ranks` that is 0, and the real
/// code goes to the parent by itself: mpirun would bury a clean stop under a banner about failure.
int hand_over_exit_code(int code, bool is_root);

}  // namespace stint
