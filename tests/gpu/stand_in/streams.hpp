#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

/// A stand-in for the CUDA runtime, over host memory. A stream does its work as late as it may:
/// only when the host waits for it, or another stream must. So a missing event shows as wrong
/// numbers.
namespace stint::stand_in {

void enqueue(cudaStream_t stream, std::function<void()> work);

/// For programs in which libtorch computes on the processor, which is never late.
void run_default_stream_at_once();

/// By the main thread, for work that the device has not done yet or may not have: all but those for
/// the copy of an input.
int64_t host_waits();

}  // namespace stint::stand_in
