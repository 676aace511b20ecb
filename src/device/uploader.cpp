#include "device/uploader.hpp"

#include <algorithm>

namespace stint {

Uploader::Uploader(Device& device, int64_t most_bytes) : device_(device) {
  if (!device.is_gpu()) return;
  for (Slot& slot : slots_) {
    slot = {device.buffer<std::byte>(most_bytes, Device::Place::kPinned),
            device.buffer<std::byte>(most_bytes), device.make_event(), device.make_event()};
  }
}

void Uploader::send(std::span<std::byte> message) {
  const Slot& slot = slots_[next_];
  sent_ = device_.is_gpu() ? slot.memory.data() : message.data();
  if (!device_.is_gpu()) return;
  slot.arrived->wait();
  std::ranges::copy(message, slot.pinned.data());
  slot.released->hold(Stream::kInput);
  device_.copy(slot.pinned.span().first(message.size()), slot.memory.span(), Stream::kInput);
  slot.arrived->record(Stream::kInput);
}

std::byte* Uploader::take() {
  if (device_.is_gpu()) {
    slots_[1 - next_].released->record(Stream::kCompute);
    slots_[next_].arrived->hold(Stream::kCompute);
    next_ = 1 - next_;
  }
  return sent_;
}

}  // namespace stint
