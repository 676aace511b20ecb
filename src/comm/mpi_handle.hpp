#pragma once

#include <mpi.h>

#include "comm/communicator.hpp"

namespace stint {

/// Not freed here: MPI_Comm_free is collective, and MPI_Finalize releases it anyway.
struct Communicator::Handle {
  MPI_Comm comm;
};

/// Throws Error unless `status` is MPI_SUCCESS.
void check_mpi(int status, const char* call);

/// Collective, and in place.
void all_reduce(const Communicator& ranks, void* values, int count, MPI_Datatype type, MPI_Op op);

}  // namespace stint
