#pragma once

// Login and compute nodes differ, so the loader picks the vector width, not the compiler.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define STINT_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define STINT_VECTORISED
#endif
