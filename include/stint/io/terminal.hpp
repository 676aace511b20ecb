#pragma once

#include "stint/io/descriptor.hpp"

namespace stint {

/// The terminal on which a person reads this process's output, or an invalid descriptor. Writes to
/// it never wait.
///
/// mpirun, and `srun --unbuffered`, give each rank a terminal of their own wherever their output
/// goes, so under a launcher it is the launcher's output that counts.
Descriptor open_terminal(bool under_launcher);

/// 80 if it does not say.
int terminal_columns(const Descriptor& terminal);

}  // namespace stint
