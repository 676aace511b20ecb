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

/// As MPI_Waitall, but it sleeps where others need the core. The libraries spin, or yield, which
/// gives a busy neighbour a whole time slice.
void wait_for_all(std::span<MPI_Request> requests, const char* call);

/// Makes a non-blocking call, whose last argument is its request, and waits for it.
template <typename Start, typename... Arguments>
void complete(const char* call, Start start, Arguments... arguments) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(start(arguments..., &request), call);
  wait_for_all({&request, 1}, call);
}

/// Collective, and in place.
void all_reduce(const Communicator& ranks, void* values, int count, MPI_Datatype type, MPI_Op op);

}  // namespace stint
