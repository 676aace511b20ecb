#include "backends/libtorch/ops/gradient_slots.hpp"
#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/tensors.hpp"
#include "device/vectorised.hpp"

namespace stint::ops {
namespace {

struct EmbeddingFunction : torch::autograd::Function<EmbeddingFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& weight, const Tensor& tokens) {
    at::DimVector shape(tokens.sizes());
    shape.push_back(weight.size(1));
    Tensor output = at::empty(shape, weight.options());
    Tensor rows = output.view({-1, weight.size(1)});
    at::index_select_out(rows, weight, 0, tokens.view(-1));
    context->save_for_backward({weight, tokens});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor gradient = gradients[0].resolve_neg().contiguous();
    const Tensor result = GradientSlots::take(saved[0]).zero_();
    vectorised([tokens = std::span(saved[1].const_data_ptr<int64_t>(), saved[1].numel()),
                rows = floats(gradient), table = floats(result), width = result.size(1)]() {
      const float* row = rows;
      for (const int64_t token : tokens) {
        for (int64_t i = 0; i < width; ++i) table[(token * width) + i] += row[i];
        row += width;
      }
    });
    return {result, {}};
  }
};

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& tokens) {
  if (!is_plain(weight) || weight.dim() != 2 || !is_plain(tokens, at::kLong))
    return at::embedding(weight, tokens);
  return EmbeddingFunction::apply(weight.contiguous(), tokens.contiguous());
}

}  // namespace stint::ops
