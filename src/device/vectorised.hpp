#pragma once

#include <type_traits>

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

/// 16 floats under AVX-512, 8 under AVX2, and else 4. As in PyTorch, ATEN_CPU_CAPABILITY=avx2 keeps
/// to 8.
int floats_per_register();

/// Compiles `work`, and all that it calls, for each width of vector, and runs the widest that this
/// CPU has. Login and compute nodes differ, so the compiler cannot choose. `work` gets the number
/// of floats to take at once, 8 or 16, as a constant.
template <typename Work>
auto with_vector_width(Work work) {
  const auto narrow = [work] { return work(std::integral_constant<int, 8>()); };
#ifdef __x86_64__
  if (floats_per_register() == 16)
    return with_avx512([work] { return work(std::integral_constant<int, 16>()); });
  if (floats_per_register() == 8) return with_avx2(narrow);
#endif
  return narrow();
}

/// The same, for loops that the compiler vectorises.
template <typename Work>
auto vectorised(Work work) {
  return with_vector_width([work](auto /*width*/) { return work(); });
}

}  // namespace stint
