#pragma once

#include <string>
#include <vector>

namespace stint {

/// The plugins that `srun --mpi=list` names, in the form of any Slurm.
std::vector<std::string> mpi_plugins(const std::string& listing);

/// The one among those that suits the loaded MPI library, or else "mpirun".
std::string choose_mpi(const std::string& listing);

}  // namespace stint
