#include "backends/libtorch/engine/torch_device.hpp"

namespace stint {

c10::Device torch_device(const Device& device) {
  if (!device.is_gpu()) return c10::DeviceType::CPU;
  return {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device.gpu_index())};
}

}  // namespace stint
