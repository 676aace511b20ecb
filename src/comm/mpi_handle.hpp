#pragma once

#include <mpi.h>

#include "stint/comm/communicator.hpp"

namespace stint {

/// Not freed here: MPI_Comm_free is collective, and MPI_Finalize releases it anyway.
struct Communicator::Handle {
  MPI_Comm comm;
};

/// Throws Error unless `status` is MPI_SUCCESS.
void check_mpi(int status, const char* call);

}  // namespace stint
