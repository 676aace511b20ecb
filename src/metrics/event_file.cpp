#include "stint/metrics/event_file.hpp"

#include <array>
#include <bit>

namespace stint::event_file {
namespace {

template <typename T>
std::string little_endian(T value) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return {bytes.begin(), bytes.end()};
}

/// CRC-32C, rotated and offset as TensorFlow's records have it.
std::string masked_crc(const std::string& bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1U) ^ ((table[byte] & 1U) * 0x82F63B78U);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes)
    crc = kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xFFU] ^ (crc >> 8U);
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

// Protocol buffers: each field starts with its number times 8, plus the kind of its encoding.

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string whole(uint64_t field, uint64_t value) { return varint(field * 8) + varint(value); }

std::string nested(uint64_t field, const std::string& bytes) {
  return varint((field * 8) + 2) + varint(bytes.size()) + bytes;
}

template <typename Real>
std::string real(uint64_t field, Real value) {
  return varint((field * 8) + (sizeof value == sizeof(double) ? 1 : 5)) + little_endian(value);
}

/// Of the message `Event`.
enum Field : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };

std::string event(double time, int64_t step, Field field, const std::string& content) {
  const std::string message = real(kWallTime, time) + whole(kStep, step) + nested(field, content);
  const std::string length = little_endian<uint64_t>(message.size());
  return length + masked_crc(length) + message + masked_crc(message);
}

}  // namespace

std::string opening(double time) {
  const std::string status_is_start = whole(1, 1);
  return event(time, 0, kFileVersion, "brain.Event:2") +
         event(time, 0, kSessionLog, status_is_start);
}

std::string scalars(double time, int64_t step, const Scalars& values) {
  std::string summary;
  for (const auto& [tag, value] : values)
    summary += nested(1, nested(1, tag) + real(2, static_cast<float>(value)));
  return event(time, step, kSummary, summary);
}

}  // namespace stint::event_file
