#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

/// A stand-in for the CUDA runtime, over host memory. A stream does its work as late as it may:
/// only when the host waits for it, or another stream must. So a missing event shows as wrong
/// numbers. Its events' clock goes on by one second for each kernel and each upload.
///
/// These variables bring faults:
///   STAND_IN_GPUS=N          It has N GPUs, not 8.
///   STAND_IN_NAME=TEXT       They are of another kind.
///   STAND_IN_COUNT_ERROR=N   Counting them fails with this error.
///   STAND_IN_BOUND_GPU=1     Each rank sees only its own.
///   STAND_IN_ECC=1           If asked, the GPU blames whatever has failed on its memory.
///   STAND_IN_ASSERT=N        A kernel fails an assertion in the rank's Nth batch.
///   STAND_IN_WRONG_KERNEL=1  One kernel gives a wrong value.
namespace stint::stand_in {

void enqueue(cudaStream_t stream, std::function<void()> work);

/// For programs in which libtorch computes on the CPU, which is never late.
void run_default_stream_at_once();

/// By the main thread, for work that the device has not done yet or may not have: all but those for
/// the copy of an input.
int64_t host_waits();

bool on_main_thread();

}  // namespace stint::stand_in
