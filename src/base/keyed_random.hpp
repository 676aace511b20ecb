#pragma once

#include <cstdint>

/// Random numbers that are a pure function of a key, so no generator state is ever saved.
/// Changing any constant here changes the result of every stored run.
namespace stint {

/// What a key is for. Keys of different purposes are independent.
enum class Purpose : uint64_t {
  kEpochOrder = 1,
  kSplit = 2,
  kLane = 3,
  kSyntheticData = 4,
  kWindowOrder = 5,
  kPack = 6,
  kTransform = 7,
  kValidation = 8,
};

/// SplitMix64's output function: a bijection in which every input bit reaches every output bit.
constexpr uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

/// The `index`th random number of the stream that `key` names.
constexpr uint64_t random_at(uint64_t key, uint64_t index) {
  return mix64(key + ((index + 1) * 0x9e3779b97f4a7c15ULL));
}

template <typename... Parts>
constexpr uint64_t make_key(Purpose purpose, Parts... parts) {
  uint64_t key = mix64(static_cast<uint64_t>(purpose));
  ((key = random_at(key, static_cast<uint64_t>(parts))), ...);
  return key;
}

}  // namespace stint
