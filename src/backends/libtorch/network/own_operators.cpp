#include <ATen/ATen.h>

#include "backends/libtorch/network/graph_passes.hpp"

namespace stint::graph {
namespace {

using at::Tensor;
using torch::jit::Stack;

Tensor optional_tensor(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : Tensor();
}

std::array<int64_t, 2> pair_of(const c10::IValue& value) {
  const std::vector<int64_t> values =
      value.isInt() ? std::vector{value.toInt()} : value.toIntVector();
  TORCH_CHECK(values.size() == 1 || values.size() == 2, "it takes 1 or 2 lengths");
  return {values.front(), values.back()};
}

Call convolution_call(const Node& node, bool needs_layout) {
  const auto format =
      node.channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  return [=](Stack& s) {
    const Tensor output = ops::conv2d(s[0].toTensor(), s[1].toTensor(), optional_tensor(s[2]),
                                      {pair_of(s[3]), pair_of(s[4]), pair_of(s[5]), s[6].toInt()});
    // `contiguous` would leave the strides of axes of length 1, which later operators go by.
    s = {needs_layout ? output.clone(format) : output};
  };
}

/// Replacements whose results may have other strides than PyTorch's. Empty if there is none.
Call free_call(const Node& node) {
  // Export leaves out a `contiguous` that had nothing to do, but here the layout may differ.
  if (node.calls("view.default"))
    return [](Stack& s) { s = {s[0].toTensor().reshape(s[1].toIntVector())}; };
  if (node.calls("view_as.default"))
    return [](Stack& s) { s = {s[0].toTensor().reshape_as(s[1].toTensor())}; };
  if (const auto rate = dropout_rate(node); rate && node.calls("dropout.default"))
    return [rate = *rate](Stack& s) { s = {ops::dropout(s[0].toTensor(), rate)}; };
  if (node.calls("layer_norm.default")) {
    return [](Stack& s) {
      s = {ops::layer_norm(s[0].toTensor(), s[1].toIntVector(), optional_tensor(s[2]),
                           optional_tensor(s[3]), s[4].toDouble())};
    };
  }
  if (!node.calls("scaled_dot_product_attention.default")) return nullptr;
  return [call = node.call](Stack& s) {
    if (s[7].toBool()) return call(s);
    s = {ops::attention(s[0].toTensor(), s[1].toTensor(), s[2].toTensor(), s[4].toDouble(),
                        s[5].toBool(), s[6].toOptional<double>(), optional_tensor(s[3]))};
  };
}

void use_own_settings(Node& node) {
  if (!node.op || !node.target.starts_with("torch.ops.aten.")) return;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    if (const auto value = setting_for(node.op->schema().arguments()[i].name()))
      node.arguments[i] = {*value};
  }
}

/// Export drops a `contiguous` that had nothing to do. But a GPU's kernels, attention above all,
/// may lay their results out otherwise, and a later `view` would then fail.
void keep_exported_layout(Node& node) {
  if (!node.op || node.axis_order.size() < 2 ||
      node.op->schema().returns()[0].alias_info() != nullptr)
    return;
  node.call = [call = node.call, order = node.axis_order](Stack& s) {
    call(s);
    const Tensor& result = s[0].toTensor();
    if (result.dim() != std::ssize(order) || result.permute(order).is_contiguous()) return;
    s[0] = at::empty_permuted(result.sizes(), order, result.options()).copy_(result);
  };
}

void replace_call(Node& node, bool needs_layout) {
  if (node.calls("linear.default")) {
    node.call = [needs_layout](Stack& s) {
      if (needs_layout) s[0] = s[0].toTensor().contiguous();
      s = {run_linear(s)};
    };
  } else if (node.calls("conv2d.default")) {
    node.call = convolution_call(node, needs_layout);
  } else if (node.calls("batch_norm.default")) {
    node.call = [](Stack& s) { s = {run_batch_norm(s)}; };
  } else if (node.calls("embedding.default")) {
    node.call = [call = node.call](Stack& s) {
      if (s[2].toInt() != -1 || s[3].toBool() || s[4].toBool()) return call(s);
      s = {ops::embedding(s[0].toTensor(), s[1].toTensor())};
    };
  } else if (Call call = needs_layout ? nullptr : free_call(node)) {
    node.call = std::move(call);
  }
}

}  // namespace

std::optional<double> dropout_rate(const Node& node) {
  if (!node.calls("dropout.default") && !node.calls("dropout_.default")) return std::nullopt;
  if (node.arguments[1].slot >= 0 || node.arguments[2].slot >= 0) return std::nullopt;
  return node.arguments[2].constant.toScalar().toBool() ? node.arguments[1].constant.toDouble() : 0;
}

Tensor run_linear(const Stack& arguments, ops::Activation activation) {
  return ops::linear(arguments[0].toTensor(), arguments[1].toTensor(),
                     optional_tensor(arguments[2]), activation);
}

Tensor run_batch_norm(const Stack& arguments, const Tensor& residual, bool relu) {
  const auto tensor = [&](size_t i) { return optional_tensor(arguments[i]); };
  return ops::batch_norm(tensor(0),
                         {tensor(1), tensor(2), tensor(3), tensor(4), arguments[5].toBool(),
                          arguments[6].toDouble(), arguments[7].toDouble()},
                         residual, relu);
}

void use_own_operators(Graph& graph, bool needs_layout) {
  graph.body.for_each_node([&](Node& node) {
    use_own_settings(node);
    replace_call(node, needs_layout);
    if (needs_layout) keep_exported_layout(node);
  });
}

}  // namespace stint::graph
