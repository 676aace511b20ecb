#pragma once

#include <cfenv>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stint {

/// Treats denormal floats as zero on this thread and on those that it starts later. They are slow,
/// and Adam's moments decay into them.
void flush_denormals();

/// Sets the number of OpenMP's threads, and flushes denormals on all of them, also those that run
/// already. It undoes both at the end of the scope.
class ComputeThreads {
 public:
  explicit ComputeThreads(int count);
  ~ComputeThreads();
  ComputeThreads(const ComputeThreads&) = delete;
  ComputeThreads& operator=(const ComputeThreads&) = delete;

 private:
  int count_;
  int outer_count_;
  std::fenv_t outer_modes_{};
};

/// The CPU's model and widest vector unit, which decide the math libraries' kernels.
std::string processor_kind();

/// Whether the CPU multiplies in bfloat16.
bool has_bf16_units();

/// The physical cores that this process may run on, as a bit mask of fixed length. Hardware threads
/// of one core share a bit.
std::vector<uint64_t> allowed_cores();

/// For the host's memory, on any thread.
bool all_finite(std::span<const float> values);

}  // namespace stint
