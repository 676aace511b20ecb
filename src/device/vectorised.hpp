#pragma once

namespace stint {

#ifdef __x86_64__
template <typename Work>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma"),
  gnu::flatten]] auto with_avx512(Work work) {
  return work();
}

template <typename Work>
[[gnu::target("avx2,fma"), gnu::flatten]] auto with_avx2(Work work) {
  return work();
}
#endif

/// Compiles `work`, and all that it calls, for each width of vector, and runs the widest that this
/// CPU has. Login and compute nodes differ, so the compiler cannot choose.
template <typename Work>
auto vectorised(Work work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) return with_avx512(work);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_avx2(work);
#endif
  return work();
}

}  // namespace stint
