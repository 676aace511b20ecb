#include "device/vectorised.hpp"

#include "base/environment.hpp"

namespace stint {

int floats_per_register() {
#ifdef __x86_64__
  static const int floats = [] {
    if (__builtin_cpu_supports("avx512vl") && environment("ATEN_CPU_CAPABILITY") != "avx2")
      return 16;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? 8 : 4;
  }();
  return floats;
#else
  return 4;
#endif
}

}  // namespace stint
