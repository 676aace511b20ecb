#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "base/keyed_random.hpp"
#include "comm/transport.hpp"
#include "comm/world.hpp"
#include "io/file_system.hpp"

/// Each check is collective. It returns what it has found, or throws what is wrong.
namespace stint::checks {

std::string ranks(const World& world, const Transport& transport);
std::string matmul(const World& world, Device& device);
std::string kernels(const Communicator& ranks, Device& device);
std::string exchange(const Communicator& ranks, Transport& transport);

/// `folder` is an empty one that rank 0 has made. The other checks of files need this one first.
std::string shared_folder(const World& world, const Path& folder);
std::string sync(const World& world, const Path& folder);
std::string rename(const World& world, const Path& folder);
std::string link(const World& world, const Path& folder);
std::string lock(const World& world, const Path& folder);

/// `device` is a value of `--device`. No transport may be open.
std::string promise(const World& world, const Path& folder, const std::string& device);

/// Values of very different sizes, so that the order of additions shows in the bits.
inline float uneven_value(uint64_t key, int64_t index) {
  const uint64_t bits = random_at(mix64(key), index);
  return std::ldexp(static_cast<float>(bits % 2001) - 1000.1F,
                    static_cast<int>((bits >> 32U) % 20) - 20);
}

inline std::vector<float> uneven_values(int64_t count, uint64_t key) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = uneven_value(key, i);
  return values;
}

/// Waits for the device.
template <typename T>
std::string bytes_on_host(Device& device, std::span<T> values) {
  std::string bytes(values.size_bytes(), '\0');
  device.copy(values, std::span(bytes));
  device.synchronise();
  return bytes;
}

}  // namespace stint::checks
