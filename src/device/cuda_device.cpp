#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <fmt/ranges.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <cstring>

#include "cuda_grid.hpp"
#include "stint/base/error.hpp"
#include "stint/base/link.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/device/gpu.hpp"

namespace stint {
namespace {

void check(cudaError_t status, const char* job) {
  if (status == cudaSuccess) return;
  // Or libtorch would take it for the failure of its next kernel.
  cudaGetLastError();
  std::string message = fmt::format("the GPU could not {}: {}", job, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorNoKernelImageForDevice)
    message += ". Build with this GPU among -DSTINT_CUDA_ARCHITECTURES";
  constexpr int kContained = 226;  // Newer toolkits name it cudaErrorContained.
  const bool hardware = status == cudaErrorECCUncorrectable ||
                        status == cudaErrorNvlinkUncorrectable ||
                        status == cudaErrorDevicesUnavailable ||
                        status == cudaErrorSystemNotReady || static_cast<int>(status) == kContained;
  throw Error(message, hardware ? ExitCode::kRunAgain : ExitCode::kFailure);
}

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe itself");
  return properties;
}

using OwnedStream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

/// It does not wait for the default stream of its own accord.
OwnedStream side_stream(bool urgent) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "make a stream");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? highest : lowest),
        "make a stream");
  return {stream, cudaStreamDestroy};
}

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Device& device) : device_(device) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
    event_.reset(event);
  }

  void record(Stream stream) override {
    check(cudaEventRecord(event_.get(), handle(stream)), "record an event");
  }

  void hold(Stream stream) const override {
    check(cudaStreamWaitEvent(handle(stream), event_.get(), 0), "order its streams");
  }

  void wait() const override {
    const WaitingForRanks waiting("its GPU or another rank");
    // A new thread would otherwise take memory on GPU 0.
    check(cudaSetDevice(device_.gpu_index()), "be chosen");
    const cudaError_t status = cudaEventSynchronize(event_.get());
    rank_link().stay_if_cut();
    check(status, "finish its work");
  }

 private:
  cudaStream_t handle(Stream stream) const {
    return static_cast<cudaStream_t>(device_.native(stream));
  }

  const Device& device_;
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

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
    std::array<int, 3> cublas{};
    for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL})
      cublasGetProperty(part, &cublas.at(part));
    return fmt::format("{}, {} multiprocessors, CUDA {}, cuBLAS {}", gpu.name,
                       gpu.multiProcessorCount, cuda_version(), fmt::join(cublas, "."));
  }

  void run(const Pass& pass) override {
    check(cuda_grid::launch(pass, handle(Stream::kCompute)), "start a kernel");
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
      check(cudaMallocHost(&memory, room), job.c_str());
      return {std::memset(memory, 0, room), [](void* pinned) {
                // Unlike cudaFree, this is not documented to wait for copies that are under way.
                cudaDeviceSynchronize();
                cudaFreeHost(pinned);
              }};
    }
    check(cudaMalloc(&memory, room), job.c_str());
    Memory owned(memory, [](void* own) { cudaFree(own); });
    zero_bytes(memory, room);
    synchronise();
    return owned;
  }

  void copy_bytes(const void* from, void* to, size_t bytes, Stream stream) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle(stream)), "start a copy");
  }

  void zero_bytes(void* to, size_t bytes) override {
    check(cudaMemsetAsync(to, 0, bytes, handle(Stream::kCompute)), "clear memory");
  }

  int index_;
  /// In the order of Stream. The exchange must get multiprocessors during a backward pass.
  std::array<OwnedStream, 3> sides_{side_stream(true), side_stream(false), side_stream(false)};
  CudaEvent tie_{*this};
};

}  // namespace

GpuList list_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return {{}, driver == 0 ? "this machine has no CUDA driver" : cudaGetErrorString(status)};
  }
  GpuList list{{}, "CUDA shows none"};
  for (int index = 0; index < count; ++index) {
    const auto id =
        std::bit_cast<std::array<uint8_t, sizeof(cudaUUID_t)>>(properties_of(index).uuid);
    list.ids.push_back(fmt::format("{:02x}", fmt::join(id, "")));
  }
  return list;
}

std::unique_ptr<Device> open_gpu(int index) {
  check(cudaSetDevice(index), "be opened");
  return std::make_unique<CudaDevice>(index);
}

std::string cuda_version() {
  return fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

}  // namespace stint
