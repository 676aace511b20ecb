#include "device/cpu.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <sched.h>

#include <fstream>

#include "base/text.hpp"

#ifdef __x86_64__
#include <pmmintrin.h>

#include "device/elementwise.hpp"
#include "device/vectorised.hpp"
#endif

namespace stint {
namespace {

std::string vector_unit() {
#ifdef __x86_64__
  if (floats_per_register() == 16) return "AVX-512";
  return floats_per_register() == 8 ? "AVX2" : "SSE";
#else
  return "baseline";
#endif
}

/// The lowest-numbered hardware thread of the same core.
int core_of(int cpu) {
  std::ifstream siblings(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
  int first = 0;
  return siblings >> first && first >= 0 && first <= cpu ? first : cpu;
}

}  // namespace

void flush_denormals() {
#ifdef __x86_64__
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
}

ComputeThreads::ComputeThreads(int count) : count_(count), outer_count_(omp_get_max_threads()) {
  std::fegetenv(&outer_modes_);
  omp_set_num_threads(count);
#pragma omp parallel
  flush_denormals();
}

ComputeThreads::~ComputeThreads() {
#pragma omp parallel num_threads(count_)
  std::fesetenv(&outer_modes_);
  omp_set_num_threads(outer_count_);
}

std::string processor_kind() {
  std::string kind;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const auto fields = split(line, ':');
    if (fields.size() != 2) continue;
    if (fields[0] == "model name") kind.insert(0, fields[1] + ", ");
    if (fields[0] == "cpu family" || fields[0] == "model" || fields[0] == "CPU part") {
      kind += fmt::format("{} {}, ", fields[0], fields[1]);
    }
  }
  return kind + vector_unit();
}

bool has_bf16_units() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16") != 0;
#else
  return false;
#endif
}

std::vector<uint64_t> allowed_cores() {
  std::vector<uint64_t> mask(CPU_SETSIZE / 64);
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return mask;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const int core = core_of(cpu);
    mask[core / 64] |= uint64_t{1} << (core % 64);
  }
  return mask;
}

bool all_finite(std::span<const float> values) {
  return vectorised([values] {
    uint32_t bad = 0;
    for (const float value : values) bad |= is_finite(value) ? 0 : 1;
    return bad == 0;
  });
}

}  // namespace stint
