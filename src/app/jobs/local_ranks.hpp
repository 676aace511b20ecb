#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stint {

/// Runs this program with `arguments` on `ranks` local ranks, and returns the job's exit code. A
/// stop signal goes straight to a rank, since mpirun would kill the ranks before they saved.
/// After a crash or a hang it launches them again, up to `restarts` times.
int run_local_ranks(int64_t ranks, int64_t restarts, const std::vector<std::string>& arguments);

/// The code for a rank to exit with. Under `run_local_ranks` it is 0, and the real code reaches the
/// parent through a file, because mpirun prints a failure banner even for a clean stop.
int hand_over_exit_code(int code, bool is_root);

}  // namespace stint
