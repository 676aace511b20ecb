#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "device/device.hpp"

namespace stint {

/// Whether another node, or a later launch, may not have it.
bool is_hardware_error(cudaError_t status);

/// Throws Error, with the exit code that fits, unless `status` is success. `job` completes "the GPU
/// could not".
void check_cuda(cudaError_t status, const char* job);

class CudaEvent final : public Event {
 public:
  /// An event that keeps no time is cheaper.
  explicit CudaEvent(const Device& device, bool timed = false);

  void record(Stream stream) override;
  void hold(Stream stream) const override;
  void wait() const override;

  bool is_reached() const;
  /// Both must be timed, and reached.
  double seconds_since(const CudaEvent& earlier) const;

 private:
  cudaStream_t handle(Stream stream) const;

  const Device& device_;
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

std::unique_ptr<Timeline> make_cuda_timeline(const Device& device);

}  // namespace stint
