#include "stint/device/device.hpp"

namespace stint {

void Device::on_host(std::span<std::byte> memory,
                     const std::function<void(std::span<std::byte>)>& use) {
  if (!is_gpu()) return use(memory);
  const Buffer<std::byte> host(std::ssize(memory));
  copy(memory, host.span());
  synchronise();
  use(host.span());
  copy(host.span(), memory);
  synchronise();
}

}  // namespace stint
