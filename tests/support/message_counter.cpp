// Preloaded into a rank, it notes the calls of the last training step, and the bytes that each was
// given, through MPI's profiling interface. It writes them to $COUNT_MESSAGES_IN/RANK, and then the
// bytes that the rank has read from files.

#include <mpi.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

namespace {

std::string under_way;
std::string last_step;
bool gathering = false;

void note(const std::string& call, int elements, MPI_Datatype type) {
  // A step ends with the gathering of the weights.
  if (gathering && call != "allgather") last_step = std::exchange(under_way, "");
  gathering = call == "allgather";
  int size = 0;
  PMPI_Type_size(type, &size);
  under_way += call + ' ' + std::to_string(int64_t{elements} * size) + '\n';
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own.
int MPI_Isend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request* request) {
  note("send", count, type);
  return PMPI_Isend(from, count, type, peer, tag, comm, request);
}

int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  note("allreduce", count, type);
  return PMPI_Iallreduce(from, to, count, type, op, comm, request);
}

int MPI_Iallgather(const void* from, int given, MPI_Datatype given_type, void* to, int count,
                   MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  note("allgather", count, type);
  return PMPI_Iallgather(from, given, given_type, to, count, type, comm, request);
}

int MPI_Ibcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm,
               MPI_Request* request) {
  note("broadcast", count, type);
  return PMPI_Ibcast(data, count, type, root, comm, request);
}

int MPI_Finalize() {
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (const char* folder = std::getenv("COUNT_MESSAGES_IN")) {
    std::string label;
    int64_t bytes = 0;
    std::ifstream("/proc/self/io") >> label >> bytes;
    std::ofstream(std::string(folder) + "/" + std::to_string(rank))
        << last_step << "read " << bytes << '\n';
  }
  return PMPI_Finalize();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
