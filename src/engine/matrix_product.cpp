#include "stint/engine/matrix_product.hpp"

#include <ATen/ATen.h>

#include "stint/ops/ops.hpp"
#include "torch_errors.hpp"
#include "torch_start.hpp"

namespace stint {

std::vector<float> matrix_product(Device& device, const std::vector<float>& a,
                                  const std::vector<float>& b, int64_t depth) {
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

}  // namespace stint
