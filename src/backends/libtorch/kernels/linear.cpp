#include <tuple>

#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/kernels/onednn.hpp"

namespace stint::cpu {
namespace {

/// A dense matrix, as an operand of a matrix multiplication.
struct Operand {
  const float* data;
  bool transposed = false;
};

void multiply(int64_t rows, int64_t depth, int64_t columns, Operand a, Operand b, const float* bias,
              float* product) {
  const std::tuple key{rows, depth, columns, a.transposed, b.transposed, bias != nullptr};
  const onednn::Step& step = onednn::cached(key, [&] {
    using dnnl::memory;
    const auto matrix = [](int64_t height, int64_t width, bool transposed = false) {
      return memory::desc({height, width}, memory::data_type::f32,
                          transposed ? memory::format_tag::ba : memory::format_tag::ab);
    };
    return onednn::Step(
        dnnl::matmul::primitive_desc(onednn::engine(), matrix(rows, depth, a.transposed),
                                     matrix(depth, columns, b.transposed),
                                     bias != nullptr ? matrix(1, columns) : memory::desc(),
                                     matrix(rows, columns), onednn::attributes()),
        {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST});
  });
  step.run({a.data, b.data, bias, product});
}

}  // namespace

void Linear::forward(const float* input, const float* weight, const float* bias,
                     float* output) const {
  multiply(rows, inputs, outputs, {input}, {weight, true}, bias, output);
}

void Linear::input_gradient(const float* gradient, const float* weight, float* result) const {
  multiply(rows, outputs, inputs, {gradient}, {weight}, nullptr, result);
}

void Linear::weight_gradient(const float* gradient, const float* input, float* result) const {
  multiply(outputs, rows, inputs, {gradient, true}, {input}, nullptr, result);
}

}  // namespace stint::cpu
