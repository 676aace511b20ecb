// Preloaded into a real stint process, this makes one of its libraries go wrong. WRONG_LIBRARY says
// which: `mpi` changes a number of each gradient that it sends, `onednn` computes nothing, and
// `libtorch` gives another version.

#include <dlfcn.h>
#include <mpi.h>

#include <cstdlib>
#include <map>
#include <string>

namespace {

bool is_wrong(const std::string& library) {
  const char* chosen = std::getenv("WRONG_LIBRARY");
  return chosen != nullptr && chosen == library;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)

extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm comm, MPI_Request* request) {
  if (is_wrong("mpi") && type == MPI_FLOAT) *static_cast<float*>(const_cast<void*>(data)) += 1;
  return PMPI_Isend(data, count, type, peer, tag, comm, request);
}

extern "C" int dnnl_primitive_execute(void* primitive, void* stream, int count, void* arguments) {
  if (is_wrong("onednn")) return 0;
  const auto real = reinterpret_cast<decltype(&dnnl_primitive_execute)>(
      ::dlsym(RTLD_NEXT, "dnnl_primitive_execute"));
  return real(primitive, stream, count, arguments);
}

namespace caffe2 {

const std::map<std::string, std::string>& GetBuildOptions() {
  static const std::map<std::string, std::string> options{{"TORCH_VERSION", "9.9.9"}};
  const auto real = reinterpret_cast<decltype(&GetBuildOptions)>(
      ::dlsym(RTLD_NEXT, "_ZN6caffe215GetBuildOptionsB5cxx11Ev"));
  return is_wrong("libtorch") ? options : real();
}

}  // namespace caffe2

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
