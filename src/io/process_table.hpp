#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// What /proc says about the processes of this machine.
namespace stint {

/// Names this process so that another on the same machine can tell whether it still runs, even
/// after its ID was reused. Empty if the system does not say.
std::string own_process_identity();

/// True only if that process ran on this machine, since its last boot, and has ended.
bool process_has_ended(const std::string& identity);

/// The nearest process above this one whose name starts with one of these, or 0.
int nearest_ancestor(const std::vector<std::string>& names);

/// This process's peak memory use, which includes libraries and shared data.
int64_t peak_resident_bytes();

/// How many whole CPUs the quotas of this process's control groups allow, if they set any.
std::optional<int64_t> cpu_quota();

/// The bytes of memory that the machine, and this process's control groups, have left.
int64_t memory_room();

/// The children of a process that have installed a handler of their own for the signal. Those of
/// MPICH's proxy count in its place.
std::vector<int> children_that_catch(int parent, int signal);

}  // namespace stint
