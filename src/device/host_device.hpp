#pragma once

// Marks code that both CPUs and GPUs run. It is inlined into the loops of each vector width.
#ifdef __CUDACC__
#define STINT_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define STINT_HOST_DEVICE [[gnu::always_inline]] inline
#endif
