#include "device/gpu.hpp"
#include "stint/base/error.hpp"

namespace stint {

GpuList list_gpus() {
  return {{},
          "this stint was built without CUDA. Install the wheel of `./dev wheel --cuda`, or build "
          "with -DSTINT_CUDA=ON"};
}

std::unique_ptr<Device> open_gpu(int /*index*/) { throw InputError(list_gpus().why_none); }

std::string cuda_version() { return ""; }

}  // namespace stint
