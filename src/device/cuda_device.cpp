#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/ranges.h>
#include <library_types.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <cstring>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "device/cuda_event.hpp"
#include "device/cuda_grid.hpp"
#include "device/gpu.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, index), "describe itself");
  return properties;
}

using OwnedStream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

/// It does not wait for the default stream of its own accord.
OwnedStream side_stream(bool urgent) {
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "make a stream");
  cudaStream_t stream = nullptr;
  check_cuda(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? highest : lowest),
      "make a stream");
  return {stream, cudaStreamDestroy};
}

/// Of the one that libtorch has loaded.
std::string cublas_version() {
  using GetProperty = int (*)(libraryPropertyType, int*);
  const auto get = reinterpret_cast<GetProperty>(::dlsym(RTLD_DEFAULT, "cublasGetProperty"));
  if (get == nullptr) return "unknown";
  std::array<int, 3> parts{};
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL})
    get(part, &parts.at(part));
  return fmt::format("{}", fmt::join(parts, "."));
}

std::string version_text_of(int code) {
  return fmt::format("{}.{}", code / 1000, code % 1000 / 10);
}

/// For a failure to count the GPUs. It throws unless that means that there are none.
std::string why_no_gpus(cudaError_t status) {
  cudaGetLastError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || status == cudaErrorStubLibrary) return "this machine has no CUDA driver";
  if (status == cudaErrorNoDevice) return cudaGetErrorString(status);
  if (status == cudaErrorInsufficientDriver) {
    throw InputError(
        fmt::format("this machine's driver is for CUDA {}, and Stint was built with CUDA {}. "
                    "Update the driver, build Stint with the older toolkit, or give --device cpu",
                    version_text_of(driver), cuda_version()));
  }
  throw Error(fmt::format("the GPUs are not ready: {} (CUDA error {}). Try again, or on another "
                          "node; --device cpu does without them",
                          cudaGetErrorString(status), static_cast<int>(status)),
              ExitCode::kRunAgain);
}

/// The compute stream is CUDA's default one, which libtorch uses too. Its caching allocator hands a
/// freed block to the next tensor of that stream at once, which is safe since the other streams
/// touch only buffers from here, or are waited for before the tensor is freed.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {
    phases().trace = [](const char* phase) {
      return phase != nullptr ? nvtxRangePushA(phase) : nvtxRangePop();
    };
  }

  int gpu_index() const override { return index_; }

  std::string kind() const override {
    const cudaDeviceProp gpu = properties_of(index_);
    return fmt::format("{}, {} multiprocessors, CUDA {}, cuBLAS {}", gpu.name,
                       gpu.multiProcessorCount, cuda_version(), cublas_version());
  }

  void run(const Kernel& kernel) override {
    check_cuda(cuda_grid::launch(kernel, handle(Stream::kCompute)), "start a kernel");
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(*this); }

  /// A stream waits for the point that an event had then, so one event serves all.
  void order(Stream first, Stream then) override {
    tie_.record(first);
    tie_.hold(then);
  }

  void synchronise() override {
    for (const Stream stream : {Stream::kExchange, Stream::kInput, Stream::kSave})
      order(stream, Stream::kCompute);
    tie_.record(Stream::kCompute);
    tie_.wait();
  }

  std::unique_ptr<Timeline> make_timeline() override { return make_cuda_timeline(*this); }

  std::optional<Error> sticky_error() const override {
    const cudaError_t status = cudaStreamQuery(handle(Stream::kCompute));
    if (status == cudaErrorAssert) {
      return InputError(
          "a kernel failed an assertion on the GPU. Most often an index, such as a label or a "
          "token, is out of range. The same command with --device cpu names the operator");
    }
    if (!is_hardware_error(status)) return std::nullopt;
    return Error(fmt::format("the GPU has failed: {}", cudaGetErrorString(status)),
                 ExitCode::kRunAgain);
  }

  void* native(Stream stream) const override { return handle(stream); }

 private:
  cudaStream_t handle(Stream stream) const {
    return stream == Stream::kCompute ? nullptr : sides_[static_cast<size_t>(stream) - 1].get();
  }

  Memory allocate(size_t bytes, Place place) override {
    const size_t room = std::max<size_t>(bytes, 1);
    const std::string job =
        fmt::format("get {} of {}", rounded_size_text(static_cast<int64_t>(room)),
                    place == Place::kPinned ? "pinned memory" : "memory");
    void* memory = nullptr;
    if (place == Place::kPinned) {
      check_cuda(cudaMallocHost(&memory, room), job.c_str());
      return {std::memset(memory, 0, room), [](void* pinned) {
                // Unlike cudaFree, this is not documented to wait for copies that are under way.
                cudaDeviceSynchronize();
                cudaFreeHost(pinned);
              }};
    }
    if (gpu_allocator == nullptr) check_cuda(cudaMalloc(&memory, room), job.c_str());
    Memory owned = gpu_allocator != nullptr ? gpu_allocator(room, gpu_index())
                                            : Memory(memory, [](void* own) { cudaFree(own); });
    zero_bytes(owned.get(), room);
    synchronise();
    return owned;
  }

  void copy_bytes(const void* from, void* to, size_t bytes, Stream stream) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle(stream)), "start a copy");
  }

  void zero_bytes(void* to, size_t bytes) override {
    check_cuda(cudaMemsetAsync(to, 0, bytes, handle(Stream::kCompute)), "clear memory");
  }

  int index_;
  /// In the order of Stream. The exchange must get multiprocessors during a backward pass.
  std::array<OwnedStream, 3> sides_{side_stream(true), side_stream(false), side_stream(false)};
  CudaEvent tie_{*this};
};

}  // namespace

GpuList list_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess)
    return {{}, why_no_gpus(status)};
  GpuList list{{}, "CUDA shows none"};
  for (int index = 0; index < count; ++index) {
    const auto id =
        std::bit_cast<std::array<uint8_t, sizeof(cudaUUID_t)>>(properties_of(index).uuid);
    list.ids.push_back(fmt::format("{:02x}", fmt::join(id, "")));
  }
  return list;
}

std::unique_ptr<Device> open_gpu(int index) {
  check_cuda(cudaSetDevice(index), "be opened");
  return std::make_unique<CudaDevice>(index);
}

std::string cuda_version() { return version_text_of(CUDART_VERSION); }

}  // namespace stint
