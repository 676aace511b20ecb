#include "comm/nccl_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint {
namespace {

void* found(void* address) {
  if (address != nullptr) return address;
  throw InputError(fmt::format(
      "several GPUs need NCCL 2.18 or later, which comes with PyTorch's CUDA builds. Install one, "
      "or put NCCL on LD_LIBRARY_PATH: {}",
      ::dlerror()));
}

Nccl load_nccl() {
  void* library = found(::dlopen("libnccl.so.2", RTLD_NOW));
  const auto look_up = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(found(::dlsym(library, name)));
  };
  Nccl functions{};
  look_up(functions.get_version, "ncclGetVersion");
  look_up(functions.get_error_string, "ncclGetErrorString");
  look_up(functions.get_last_error, "ncclGetLastError");
  look_up(functions.get_unique_id, "ncclGetUniqueId");
  look_up(functions.comm_init_rank, "ncclCommInitRank");
  look_up(functions.comm_get_async_error, "ncclCommGetAsyncError");
  look_up(functions.comm_destroy, "ncclCommDestroy");
  look_up(functions.comm_abort, "ncclCommAbort");
  look_up(functions.group_start, "ncclGroupStart");
  look_up(functions.group_end, "ncclGroupEnd");
  look_up(functions.send, "ncclSend");
  look_up(functions.recv, "ncclRecv");
  look_up(functions.all_gather, "ncclAllGather");
  look_up(functions.reduce_scatter, "ncclReduceScatter");
  look_up(functions.all_reduce, "ncclAllReduce");
  return functions;
}

}  // namespace

const Nccl& nccl() {
  static const Nccl functions = load_nccl();
  return functions;
}

}  // namespace stint
