#include "metrics/event_file.hpp"

#include <isa-l/crc.h>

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
std::string masked_crc(std::string bytes) {
  const uint32_t crc = crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()), ~0U);
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

// Protocol buffers: each field starts with its number times 8, plus the kind of its encoding.

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string integer_field(uint64_t field, uint64_t value) {
  return varint(field * 8) + varint(value);
}

std::string nested(uint64_t field, const std::string& bytes) {
  return varint((field * 8) + 2) + varint(bytes.size()) + bytes;
}

template <typename Float>
std::string float_field(uint64_t field, Float value) {
  return varint((field * 8) + (sizeof value == sizeof(double) ? 1 : 5)) + little_endian(value);
}

/// The field numbers of the message `Event`.
enum Field : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };

std::string event(double time, int64_t step, Field field, const std::string& content) {
  const std::string message =
      float_field(kWallTime, time) + integer_field(kStep, step) + nested(field, content);
  const std::string length = little_endian<uint64_t>(message.size());
  return length + masked_crc(length) + message + masked_crc(message);
}

}  // namespace

std::string opening(double time, int64_t step) {
  const std::string status_is_start = integer_field(1, 1);
  return event(time, 0, kFileVersion, "brain.Event:2") +
         event(time, step, kSessionLog, status_is_start);
}

std::string scalars(double time, int64_t step, const Scalars& values) {
  std::string summary;
  for (const auto& [tag, value] : values)
    summary += nested(1, nested(1, tag) + float_field(2, static_cast<float>(value)));
  return event(time, step, kSummary, summary);
}

}  // namespace stint::event_file
