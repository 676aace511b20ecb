#include "streams.hpp"

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "base/environment.hpp"
#include "device/cuda_grid.hpp"

// The runtime's header fixes the names below.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  int64_t done = 0;
  bool uploads = false;

  int64_t given() const { return done + std::ssize(queue); }
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  int64_t point = 0;
  /// The clock when the stream got there.
  std::shared_ptr<int64_t> time = nullptr;
  bool timed = false;
};

namespace stint::stand_in {
namespace {

struct Block {
  size_t bytes;
  bool pinned;
};

std::recursive_mutex mutex;
std::condition_variable_any progress;
/// The first is the default stream.
std::deque<CUstream_st> streams(1);
std::map<const char*, Block> blocks;
bool default_at_once = false;
int64_t waits = 0;
int64_t ticks = 0;
int64_t scored_batches = 0;
/// Once a kernel has failed, every call does.
cudaError_t sticky = cudaSuccess;
const std::thread::id kMainThread = std::this_thread::get_id();

CUstream_st& stream_of(cudaStream_t stream) {
  return stream != nullptr ? *stream : streams.front();
}

void reach(const CUevent_st& event) {
  while (event.stream != nullptr && event.stream->done < event.point) {
    event.stream->queue.front()();
    event.stream->queue.pop_front();
    ++event.stream->done;
    progress.notify_all();
  }
}

void drain(CUstream_st& stream) { reach({&stream, stream.given()}); }

/// Null for the host's ordinary memory.
const Block* block_of(const void* address) {
  const auto after = blocks.upper_bound(static_cast<const char*>(address));
  if (after == blocks.begin()) return nullptr;
  const auto& [begin, block] = *std::prev(after);
  return address < begin + block.bytes ? &block : nullptr;
}

cudaError_t allocate(void** memory, size_t bytes, bool pinned) {
  const std::scoped_lock lock(mutex);
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  if (*memory == nullptr) return cudaErrorMemoryAllocation;
  blocks[static_cast<char*>(std::memset(*memory, 0xff, bytes))] = {bytes, pinned};
  return cudaSuccess;
}

cudaError_t release(void* memory) {
  const std::scoped_lock lock(mutex);
  if (blocks.erase(static_cast<char*>(memory)) == 0) return cudaErrorInvalidValue;
  std::free(memory);
  return cudaSuccess;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::scoped_lock lock(mutex);
  stream_of(stream).queue.push_back(std::move(work));
  if (stream == nullptr && default_at_once) drain(streams.front());
}

void run_default_stream_at_once() { default_at_once = true; }

int64_t host_waits() { return waits; }

bool on_main_thread() { return std::this_thread::get_id() == kMainThread; }

}  // namespace stint::stand_in

using namespace stint::stand_in;

/// The threads run from the last to the first, since no kernel may count on their order.
cudaError_t stint::cuda_grid::launch(const Kernel& kernel, cudaStream_t stream) {
  const auto run = [](const auto& held) {
    for (int64_t block = blocks_for(held) - 1; block >= 0; --block) {
      for (int thread = kThreadsPerBlock - 1; thread >= 0; --thread)
        run_thread(held, held.items(), block, thread);
    }
  };
  const cudaError_t earlier = sticky;
  enqueue(stream, [=] {
    ++ticks;
    std::visit(run, kernel);
    if (std::holds_alternative<kernels::FoldScore>(kernel) &&
        environment_integer("STAND_IN_ASSERT") == ++scored_batches)
      sticky = cudaErrorAssert;
    if (const auto* scaling = std::get_if<kernels::UnitFloats>(&kernel);
        scaling != nullptr && environment("STAND_IN_WRONG_KERNEL"))
      *scaling->floats = -1;
  });
  return earlier;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(stint::environment_integer("STAND_IN_GPUS").value_or(8));
  if (stint::environment("STAND_IN_BOUND_GPU")) *count = 1;
  if (const auto error = stint::environment_integer("STAND_IN_COUNT_ERROR"))
    return static_cast<cudaError_t>(*error);
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  *properties = {};
  std::ranges::copy(stint::environment("STAND_IN_NAME").value_or("Stand-in"), properties->name);
  if (stint::environment("STAND_IN_BOUND_GPU"))
    index = static_cast<int>(stint::environment_integer("OMPI_COMM_WORLD_RANK").value_or(0));
  properties->uuid.bytes[0] = static_cast<char>(index);
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int /*index*/) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return sticky; }
cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) {
  return stint::environment("STAND_IN_ECC") ? cudaErrorECCUncorrectable : sticky;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an error";
}

cudaError_t cudaMalloc(void** memory, size_t bytes) { return allocate(memory, bytes, false); }
cudaError_t cudaMallocHost(void** memory, size_t bytes) { return allocate(memory, bytes, true); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }

cudaError_t cudaFree(void* memory) {
  cudaDeviceSynchronize();
  return release(memory);
}

cudaError_t cudaDeviceSynchronize() {
  const std::scoped_lock lock(mutex);
  ++waits;
  for (CUstream_st& stream : streams) drain(stream);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 0;
  *highest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  const std::scoped_lock lock(mutex);
  *stream = &streams.emplace_back();
  return flags == cudaStreamNonBlocking ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  if (event->timed) {
    event->time = std::make_shared<int64_t>();
    enqueue(stream, [time = event->time] { *time = ticks; });
  }
  event->stream = &stream_of(stream);
  event->point = event->stream->given();
  return sticky;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::scoped_lock lock(mutex);
  return event->stream == nullptr || event->stream->done >= event->point ? sticky
                                                                         : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
  *milliseconds = static_cast<float>(*end->time - *start->time) * 1000;
  return cudaEventQuery(end);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  enqueue(stream, [then = *event] { reach(then); });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  std::unique_lock lock(mutex);
  if (event->stream == nullptr) return cudaSuccess;
  if (on_main_thread()) {
    waits += event->stream->uploads ? 0 : 1;
  } else {
    // A slow copy, which the main thread gets the chance to overtake.
    progress.wait_for(lock, std::chrono::milliseconds(20),
                      [&] { return event->stream->done >= event->point; });
  }
  reach(*event);
  return sticky;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

/// With ordinary host memory on either side, the real call may block too.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  enqueue(stream, [=] {
    ticks += stream != nullptr && block_of(from) != nullptr && block_of(from)->pinned ? 1 : 0;
    std::memcpy(to, from, bytes);
  });
  if (block_of(to) != nullptr && block_of(from) != nullptr) {
    if (stream != nullptr && block_of(from)->pinned) stream->uploads = true;
  } else {
    ++waits;
    drain(stream_of(stream));
  }
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
