#pragma once

#include <array>
#include <memory>
#include <span>

#include "device/device.hpp"

namespace stint {

/// Brings a series of messages to a GPU through two pairs of pinned and device buffers, so that one
/// travels while the one before is in use. On the CPU it copies nothing. A message that is
/// not taken is replaced by the next.
class Uploader {
 public:
  Uploader(Device& device, int64_t most_bytes);

  /// `message` must stay as it is until the work that reads it has been given to the device. This
  /// blocks only if the message before the last has not left the host yet.
  void send(std::span<std::byte> message);
  /// The message on the device, for work that is given to the compute stream before the next
  /// `take`.
  std::byte* take();

 private:
  struct Slot {
    Buffer<std::byte> pinned;
    Buffer<std::byte> memory;
    std::unique_ptr<Event> arrived;
    std::unique_ptr<Event> released;
  };

  Device& device_;
  std::array<Slot, 2> slots_;
  size_t next_ = 0;
  std::byte* sent_ = nullptr;
};

}  // namespace stint
