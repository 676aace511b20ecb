#pragma once

#include <optional>

#include "io/file_system.hpp"

/// In a wheel, `stint` is a Python script that finds PyTorch and MPI, and then becomes this
/// program.
namespace stint {

/// Takes what that script has put into the environment out again, so that no other program inherits
/// it. Call it before the process starts any thread.
void take_over_from_wrapper();

/// What to run to start this program again, on any node.
Path own_program();

/// The Python that the wheel is installed in, or else the one on PATH.
std::string own_python();

/// Why the wheel's script has found no PyTorch to compute with, if so.
const std::optional<std::string>& wrappers_refusal();

}  // namespace stint
