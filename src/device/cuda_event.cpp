#include "device/cuda_event.hpp"

#include <fmt/format.h>

#include "base/link.hpp"
#include "base/phase.hpp"
#include "stint/base/error.hpp"

namespace stint {

bool is_hardware_error(cudaError_t status) {
  constexpr int kContained = 226;  // Newer toolkits name it cudaErrorContained.
  return status == cudaErrorECCUncorrectable || status == cudaErrorNvlinkUncorrectable ||
         status == cudaErrorDevicesUnavailable || status == cudaErrorSystemNotReady ||
         static_cast<int>(status) == kContained;
}

void check_cuda(cudaError_t status, const char* job) {
  if (status == cudaSuccess) return;
  // Or the next kernel's launch would report it again.
  cudaGetLastError();
  std::string message = fmt::format("the GPU could not {}: {}", job, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorNoKernelImageForDevice)
    throw InputError(message + ". Build Stint with this GPU among -DSTINT_CUDA_ARCHITECTURES");
  throw Error(message, is_hardware_error(status) ? ExitCode::kRunAgain : ExitCode::kFailure);
}

CudaEvent::CudaEvent(const Device& device, bool timed) : device_(device) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
             "make an event");
  event_.reset(event);
}

void CudaEvent::record(Stream stream) {
  check_cuda(cudaEventRecord(event_.get(), handle(stream)), "record an event");
}

void CudaEvent::hold(Stream stream) const {
  check_cuda(cudaStreamWaitEvent(handle(stream), event_.get(), 0), "order its streams");
}

void CudaEvent::wait() const {
  const WaitingForRanks waiting("its GPU or another rank");
  // A new thread would otherwise take memory on GPU 0.
  check_cuda(cudaSetDevice(device_.gpu_index()), "be chosen");
  const cudaError_t status = cudaEventSynchronize(event_.get());
  rank_link().stay_if_cut();
  check_cuda(status, "finish its work");
}

bool CudaEvent::is_reached() const { return cudaEventQuery(event_.get()) == cudaSuccess; }

double CudaEvent::seconds_since(const CudaEvent& earlier) const {
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()),
             "tell the time");
  return milliseconds / 1000.0;
}

cudaStream_t CudaEvent::handle(Stream stream) const {
  return static_cast<cudaStream_t>(device_.native(stream));
}

}  // namespace stint
