#include <cstring>
#include <optional>

#include "backends/libtorch/kernels/activation.hpp"
#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/kernels/onednn.hpp"
#include "backends/libtorch/kernels/winograd.hpp"

namespace stint::cpu {
namespace {

using dnnl::memory;
using onednn::Step;

/// A convolution in oneDNN's terms.
struct Terms {
  explicit Terms(const Convolution& c)
      : stride(c.stride.begin(), c.stride.end()),
        padding(c.padding.begin(), c.padding.end()),
        gaps{c.dilation[0] - 1, c.dilation[1] - 1} {
    using enum memory::format_tag;
    constexpr auto f32 = memory::data_type::f32;
    const memory::data_type type = c.type == Real::kFloat32 ? f32 : memory::data_type::bf16;
    const std::array<int64_t, 4> output_shape = c.output_shape();
    input = {{c.input_shape.begin(), c.input_shape.end()}, type, nhwc};
    output = {{output_shape.begin(), output_shape.end()}, type, nhwc};
    memory::dims shape(c.weight_shape.begin(), c.weight_shape.end());
    if (c.has_bias) bias = {{shape[0]}, f32, x};
    shape[0] /= c.groups;
    if (c.groups > 1) shape.insert(shape.begin(), c.groups);
    stored_weight = {shape, f32, c.groups > 1 ? goihw : oihw};
    any_weight = {shape, type, any};
    any_gradient = {shape, f32, any};
    forward = dnnl::convolution_forward::primitive_desc(
        onednn::engine(), dnnl::prop_kind::forward_training, kDirect, input, any_weight, bias,
        output, stride, gaps, padding, padding, onednn::attributes());
  }

  static constexpr dnnl::algorithm kDirect = dnnl::algorithm::convolution_direct;

  memory::dims stride, padding, gaps;
  memory::desc input, output, bias, stored_weight, any_weight, any_gradient;
  dnnl::convolution_forward::primitive_desc forward;
};

void* reserve_for_weights(size_t bytes) {
  static onednn::Workspace room;
  return room.reserve(bytes);
}

/// A oneDNN primitive, and the copy of the weights between PyTorch's layout and its own.
struct Plan {
  Step product;
  Step reorder;
  size_t weight_bytes;

  void* weight_room() const { return reserve_for_weights(weight_bytes); }

  const void* prepared(const float* weight) const {
    reorder.run({weight, weight_room()});
    return weight_room();
  }
};

/// The weights in the order that Winograd's kernels take or give them.
class Taps {
 public:
  Taps(const Convolution& c, memory::format_tag order)
      : shape_(c.weight_shape.begin(), c.weight_shape.end()),
        order_(order),
        data_(static_cast<float*>(reserve_for_weights(described(order).get_size()))) {}

  float* data() const { return data_; }
  const float* filled_from(const float* weight) const {
    reorder(kStored, order_).run({weight, data_});
    return data_;
  }
  void copy_to(float* weight) const { reorder(order_, kStored).run({data_, weight}); }

 private:
  static constexpr memory::format_tag kStored = memory::format_tag::oihw;

  memory::desc described(memory::format_tag order) const {
    return {shape_, memory::data_type::f32, order};
  }
  const Step& reorder(memory::format_tag from, memory::format_tag to) const {
    return onednn::cached(std::tuple(shape_, from, to),
                          [&] { return Step::reorder(described(from), described(to)); });
  }

  memory::dims shape_;
  memory::format_tag order_;
  float* data_;
};

/// A 1×1 convolution is a linear layer on the pixels, which takes the weights as they lie. In
/// bfloat16 they must be copied anyway.
std::optional<Linear> as_linear(const Convolution& c) {
  const auto [outputs, inputs, height, width] = c.weight_shape;
  if (c.type != Real::kFloat32 || height * width != 1 || c.groups != 1 ||
      c.stride != Convolution::Pair{1, 1} || c.padding != Convolution::Pair{})
    return std::nullopt;
  return Linear{c.input_shape[0] * c.input_shape[2] * c.input_shape[3], inputs, outputs};
}

void sum_pixels(const Convolution& c, const float* gradient, float* bias_result) {
  const auto [samples, channels, height, width] = c.output_shape();
  if (c.has_bias) sum_rows(gradient, samples * height * width, channels, bias_result);
}

const float* as_floats(const void* values) { return static_cast<const float*>(values); }

}  // namespace

std::array<int64_t, 4> Convolution::output_shape() const {
  const auto length = [this](int axis) {
    const int64_t reach = (dilation[axis] * (weight_shape[2 + axis] - 1)) + 1;
    return (input_shape[2 + axis] + (2 * padding[axis]) - reach + stride[axis]) / stride[axis];
  };
  return {input_shape[0], weight_shape[0], length(0), length(1)};
}

void Convolution::forward(const void* input, const float* weight, const float* bias,
                          void* output) const {
  if (const auto linear = as_linear(*this))
    return linear->forward(as_floats(input), weight, bias, static_cast<float*>(output));
  if (winograd::suits(*this)) {
    return winograd::forward(*this, as_floats(input),
                             Taps(*this, memory::format_tag::hwio).filled_from(weight), bias,
                             static_cast<float*>(output));
  }
  const Plan& plan = onednn::cached(*this, [this] {
    const Terms terms(*this);
    const auto& product = terms.forward;
    return Plan{{product, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}},
                Step::reorder(terms.stored_weight, product.weights_desc()),
                product.weights_desc().get_size()};
  });
  plan.product.run({input, plan.prepared(weight), bias, output});
}

void Convolution::input_gradient(const void* gradient, const float* weight, void* result) const {
  if (const auto linear = as_linear(*this))
    return linear->input_gradient(as_floats(gradient), weight, static_cast<float*>(result));
  if (winograd::suits(*this)) {
    return winograd::input_gradient(*this, as_floats(gradient),
                                    Taps(*this, memory::format_tag::cdab).filled_from(weight),
                                    static_cast<float*>(result));
  }
  const Plan& plan = onednn::cached(*this, [this] {
    const Terms t(*this);
    const dnnl::convolution_backward_data::primitive_desc product(
        onednn::engine(), Terms::kDirect, t.input, t.any_weight, t.output, t.stride, t.gaps,
        t.padding, t.padding, t.forward, onednn::attributes());
    return Plan{{product, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}},
                Step::reorder(t.stored_weight, product.weights_desc()),
                product.weights_desc().get_size()};
  });
  plan.product.run({gradient, plan.prepared(weight), result});
}

void Convolution::weight_gradient(const void* gradient, const void* input, float* result,
                                  float* bias_result) const {
  if (const auto linear = as_linear(*this)) {
    sum_pixels(*this, as_floats(gradient), bias_result);
    return linear->weight_gradient(as_floats(gradient), as_floats(input), result);
  }
  if (winograd::suits(*this)) {
    const Taps taps(*this, memory::format_tag::hwio);
    winograd::weight_gradient(*this, as_floats(gradient), as_floats(input), taps.data());
    sum_pixels(*this, as_floats(gradient), bias_result);
    return taps.copy_to(result);
  }
  const Plan& plan = onednn::cached(*this, [this] {
    const Terms t(*this);
    const dnnl::convolution_backward_weights::primitive_desc product(
        onednn::engine(), Terms::kDirect, t.input, t.any_gradient, t.bias, t.output, t.stride,
        t.gaps, t.padding, t.padding, t.forward, onednn::attributes());
    return Plan{
        {product, {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS}},
        Step::reorder(product.diff_weights_desc(), t.stored_weight),
        product.diff_weights_desc().get_size()};
  });
  // For some shapes, oneDNN's kernels for bfloat16 add to memory that they have not written.
  if (type == Real::kBFloat16) {
    plan.product.clear_scratch();
    std::memset(plan.weight_room(), 0, plan.weight_bytes);
  }
  plan.product.run({gradient, input, plan.weight_room(), bias_result});
  plan.reorder.run({plan.weight_room(), result});
}

}  // namespace stint::cpu
