#include <ATen/ATen.h>
#include <caffe2/core/common.h>

#include "backends/libtorch/engine/libtorch_backend.hpp"
#include "backends/libtorch/engine/torch_errors.hpp"
#include "backends/libtorch/engine/torch_start.hpp"
#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/model/registered_models.hpp"
#include "backends/libtorch/network/network.hpp"
#include "backends/libtorch/ops/ops.hpp"

namespace stint {
namespace {

/// Names the libtorch that is loaded, which may differ from the one Stint was built with.
std::string libtorch_name() {
  auto options = caffe2::GetBuildOptions();
  const std::string& cuda = options["CUDA_VERSION"];
  return "libtorch " + options["TORCH_VERSION"] + (cuda.empty() ? "" : " for CUDA " + cuda);
}

std::map<std::string, std::string> libraries_for(const Device& device) {
  if (!device.is_gpu()) return {{"oneDNN", cpu::onednn_version()}};
  return {{"cuDNN", std::to_string(at::Context::versionRuntimeCuDNN())}};
}

std::vector<float> multiply(Device& device, const std::vector<float>& a,
                            const std::vector<float>& b, int64_t depth, int64_t threads) {
  configure_compute({static_cast<int>(threads)});
  return with_plain_errors([&] {
    const at::Device place = open_torch_device(device);
    // As in training, libtorch reads Stint's memory, and Stint reads libtorch's.
    const auto rows_of = [&](const Buffer<float>& values) {
      return at::from_blob(values.data(), {values.size() / depth, depth}, place);
    };
    const Buffer<float> left = device.buffer_of(a);
    const Buffer<float> right = device.buffer_of(b);
    const at::Tensor product = ops::linear(rows_of(left), rows_of(right), {}).contiguous();
    std::vector<float> result(product.numel());
    device.copy(std::span(product.const_data_ptr<float>(), result.size()), std::span(result));
    device.synchronise();
    return result;
  });
}

}  // namespace

extern "C" void stint_register_libtorch() {
  registered_backend() = {
      libtorch_name(),   make_libtorch_backend, model_names, resolve_model_options,
      model_file_digest, libraries_for,         multiply};
}

}  // namespace stint
