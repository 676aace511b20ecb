// A stand-in for NCCL, which moves host memory through MPI when its stream gets to an operation.
// Where NCCL would hang, on unequal ids, unmatched sends or calls in different orders, it fails.
//
// STAND_IN_FAULT=init makes the start never end. STAND_IN_FAULT=N makes the Nth operation hang,
// with an asynchronous error, until the communicator is aborted. With STAND_IN_BOUND_GPU, sending
// fails as it does when Slurm hides the node's other GPUs.

#include <fmt/format.h>
#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "base/environment.hpp"
#include "base/keyed_random.hpp"
#include "comm/nccl_library.hpp"
#include "streams.hpp"

namespace {

enum class Kind { kSend, kReceive, kAllGather, kReduceScatter, kAllReduce };

struct Call {
  Kind kind;
  const void* from;
  void* to;
  size_t count;
  ncclDataType_t type;
  int peer;
};

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's header names it.
  MPI_Comm ranks = MPI_COMM_NULL;
  int size = 0;
  std::atomic<ncclResult_t> error{ncclSuccess};
  std::atomic<bool> ended{false};
  int64_t operations = 0;
};

namespace {

std::mutex message_mutex;
std::string last_message;
std::vector<std::unique_ptr<ncclComm>> communicators;

struct Group {
  bool open = false;
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
} group;

ncclResult_t fail(ncclComm& comm, const char* message, ncclResult_t error = ncclInvalidUsage) {
  const std::scoped_lock lock(message_mutex);
  last_message = message;
  return comm.error = error;
}

bool any_rank(const ncclComm& comm, bool flag) {
  MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_CXX_BOOL, MPI_LOR, comm.ranks);
  return flag;
}

/// Tells each rank what this one sends it, and which collectives it calls.
bool calls_match(ncclComm& comm, const std::vector<Call>& calls) {
  struct Digest {
    uint64_t collectives = 0;
    uint64_t transfers = 0;
  };
  std::vector<Digest> told(comm.size);
  std::vector<Digest> heard(comm.size);
  std::vector<uint64_t> expected(comm.size);
  for (const Call& call : calls) {
    const auto note = [&](uint64_t& digest, Kind kind) {
      digest = stint::mix64(digest + (call.count << 16U) + (call.type << 8U) +
                            static_cast<int>(kind) + 1);
    };
    if (call.kind == Kind::kSend) note(told[call.peer].transfers, Kind::kSend);
    if (call.kind == Kind::kReceive) note(expected[call.peer], Kind::kSend);
    for (Digest& digest : told) {
      if (call.peer < 0) note(digest.collectives, call.kind);
    }
  }
  MPI_Alltoall(told.data(), 2, MPI_UINT64_T, heard.data(), 2, MPI_UINT64_T, comm.ranks);
  bool misordered = false;
  bool unmatched = false;
  for (int peer = 0; peer < comm.size; ++peer) {
    misordered |= heard[peer].collectives != told[peer].collectives;
    unmatched |= heard[peer].transfers != expected[peer];
  }
  if (any_rank(comm, misordered)) {
    fail(comm, "the ranks made different calls");
  } else if (any_rank(comm, unmatched)) {
    fail(comm, "a send and a receive do not match");
  }
  return comm.error == ncclSuccess;
}

void perform(const ncclComm& comm, const Call& call, std::vector<MPI_Request>& requests) {
  MPI_Datatype type = call.type == ncclFloat ? MPI_FLOAT : MPI_UINT64_T;
  const auto count = static_cast<int>(call.count);
  if (call.kind == Kind::kSend) {
    MPI_Isend(call.from, count, type, call.peer, 0, comm.ranks, &requests.emplace_back());
    return;
  }
  if (call.kind == Kind::kReceive) {
    MPI_Irecv(call.to, count, type, call.peer, 0, comm.ranks, &requests.emplace_back());
    return;
  }
  // MPI has other rules for working in place.
  const auto* from = static_cast<const char*>(call.from);
  const size_t bytes = call.count * (call.type == ncclFloat ? 4 : 8);
  const std::vector input(from,
                          from + (bytes * (call.kind == Kind::kReduceScatter ? comm.size : 1)));
  if (call.kind == Kind::kAllGather) {
    MPI_Allgather(input.data(), count, type, call.to, count, type, comm.ranks);
  } else if (call.kind == Kind::kReduceScatter) {
    MPI_Reduce_scatter_block(input.data(), call.to, count, type, MPI_SUM, comm.ranks);
  } else {
    MPI_Allreduce(input.data(), call.to, count, type, MPI_SUM, comm.ranks);
  }
}

void run(ncclComm& comm, const std::vector<Call>& calls) {
  if (stint::environment_integer("STAND_IN_FAULT") == ++comm.operations) {
    fail(comm, "the stand-in's link is down", ncclRemoteError);
    while (!comm.ended) std::this_thread::yield();
  }
  if (comm.ended || comm.error != ncclSuccess || !calls_match(comm, calls)) return;
  std::vector<MPI_Request> requests;
  for (const Call& call : calls) perform(comm, call, requests);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

ncclResult_t add(ncclComm* comm, cudaStream_t stream, const Call& call) {
  if (comm->ended) return fail(*comm, "the communicator has ended");
  if (call.peer >= 0 && stint::environment("STAND_IN_BOUND_GPU"))
    return fail(*comm, "Cuda failure 101 'invalid device ordinal'", ncclUnhandledCudaError);
  if (!group.open) return fail(*comm, "the stand-in takes only grouped calls");
  if (stream == nullptr) return fail(*comm, "the default stream would overlap nothing");
  group.comm = comm;
  group.stream = stream;
  group.calls.push_back(call);
  return ncclSuccess;
}

ncclResult_t get_version(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* get_error_string(ncclResult_t result) {
  if (result == ncclUnhandledCudaError) return "unhandled cuda error";
  return result == ncclRemoteError ? "remote process exited or there was a network error"
                                   : "invalid usage";
}

const char* get_last_error(ncclComm_t /*comm*/) {
  const std::scoped_lock lock(message_mutex);
  thread_local std::string copy;
  return (copy = last_message).c_str();
}

/// It has zero bytes in it, like a real one.
ncclResult_t get_unique_id(ncclUniqueId* id) {
  *id = {};
  const uint64_t own = stint::mix64(::getpid());
  std::memcpy(&id->internal[sizeof *id - sizeof own], &own, sizeof own);
  return ncclSuccess;
}

/// Its ranks must be the first of the job.
ncclResult_t comm_init_rank(ncclComm_t* made, int size, ncclUniqueId id, int /*rank*/) {
  while (stint::environment("STAND_IN_FAULT") == "init") ::pause();
  ncclComm& comm = *(*made = communicators.emplace_back(std::make_unique<ncclComm>()).get());
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group own = MPI_GROUP_NULL;
  std::vector<int> members(size);
  std::iota(members.begin(), members.end(), 0);
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_incl(all, size, members.data(), &own);
  MPI_Comm_create_group(MPI_COMM_WORLD, own, 0, &comm.ranks);
  comm.size = size;
  ncclUniqueId first = id;
  MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, comm.ranks);
  if (any_rank(comm, std::memcmp(&first, &id, sizeof id) != 0)) fail(comm, "the ranks' ids differ");
  return comm.error;
}

ncclResult_t comm_get_async_error(ncclComm_t comm, ncclResult_t* state) {
  if (comm->ended) return ncclInvalidArgument;
  *state = comm->error;
  return ncclSuccess;
}

ncclResult_t comm_destroy(ncclComm_t comm) {
  comm->ended = true;
  fmt::print(stderr, "stand-in: destroyed after {} waits of the host and {} groups\n",
             stint::stand_in::host_waits(), comm->operations);
  return ncclSuccess;
}

ncclResult_t comm_abort(ncclComm_t comm) {
  fmt::print(stderr, "stand-in: aborted\n");
  comm->ended = true;
  // As long as a real abort may take, while other threads run on.
  if (!stint::stand_in::on_main_thread())
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  return ncclSuccess;
}

ncclResult_t group_start() {
  group.open = true;
  return ncclSuccess;
}

/// An empty group counts as an operation of the last communicator, so that ranks stay comparable.
ncclResult_t group_end() {
  group.open = false;
  ncclComm& comm = group.calls.empty() ? *communicators.back() : *group.comm;
  if (comm.error != ncclSuccess) return comm.error;
  stint::stand_in::enqueue(group.stream,
                           [&comm, calls = std::exchange(group.calls, {})] { run(comm, calls); });
  return ncclSuccess;
}

ncclResult_t send_to(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                     cudaStream_t stream) {
  return add(comm, stream, {Kind::kSend, from, nullptr, count, type, peer});
}

ncclResult_t receive_from(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                          cudaStream_t stream) {
  return add(comm, stream, {Kind::kReceive, nullptr, to, count, type, peer});
}

ncclResult_t all_gather(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {Kind::kAllGather, from, to, count, type, -1});
}

template <Kind Reduction>
ncclResult_t reduce(const void* from, void* to, size_t count, ncclDataType_t type,
                    ncclRedOp_t /*sum*/, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {Reduction, from, to, count, type, -1});
}

}  // namespace

const stint::Nccl& stint::nccl() {
  static constexpr Nccl kStandIn{get_version,
                                 get_error_string,
                                 get_last_error,
                                 get_unique_id,
                                 comm_init_rank,
                                 comm_get_async_error,
                                 comm_destroy,
                                 comm_abort,
                                 group_start,
                                 group_end,
                                 send_to,
                                 receive_from,
                                 all_gather,
                                 reduce<Kind::kReduceScatter>,
                                 reduce<Kind::kAllReduce>};
  return kStandIn;
}
