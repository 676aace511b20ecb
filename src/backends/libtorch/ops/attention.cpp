#include "backends/libtorch/kernels/attention.hpp"

#include <cmath>

#include "backends/libtorch/ops/ops.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "backends/libtorch/ops/tensors.hpp"
#include "base/range.hpp"

namespace stint::ops {
namespace {

using Three = std::array<Tensor, 3>;

/// False if a view on the way was made under `no_grad`.
bool passes_gradient_to_base(const Tensor& view) {
  const torch::autograd::Node* base = view._base().grad_fn().get();
  const torch::autograd::Node* node = view.grad_fn().get();
  while (node != nullptr && node != base && node->num_outputs() == 1)
    node = node->next_edge(0).function.get();
  return node != nullptr && node == base;
}

/// Queries, keys and values are mostly views of one layer's output. If they fill it, they share one
/// gradient, which spares autograd putting three together.
struct Packing {
  std::array<int64_t, 5> shape;
  std::array<int64_t, 5> strides;

  static std::optional<Packing> of(const Three& parts) {
    const Tensor& first = parts[0];
    const int64_t gap = parts[1].storage_offset() - first.storage_offset();
    for (int64_t i = 0; i < 3; ++i) {
      const Tensor& part = parts[i];
      if (!part.is_view() || !passes_gradient_to_base(part) ||
          !part._base().is_same(first._base()) || part.sizes() != first.sizes() ||
          part.strides() != first.strides() ||
          part.storage_offset() != first._base().storage_offset() + (i * gap)) {
        return std::nullopt;
      }
    }
    const Packing packing{{3, first.size(0), first.size(1), first.size(2), first.size(3)},
                          {gap, first.stride(0), first.stride(1), first.stride(2), 1}};
    const Tensor whole(first._base());
    if (gap > 0 && is_plain(whole) && whole.is_non_overlapping_and_dense() &&
        whole.numel() == 3 * first.numel() &&
        whole.detach().as_strided(packing.shape, packing.strides).is_non_overlapping_and_dense()) {
      return packing;
    }
    return std::nullopt;
  }

  Three parts_of(const Tensor& whole) const {
    const Tensor all = whole.detach().as_strided(shape, strides);
    return {all[0], all[1], all[2]};
  }
};

cpu::Heads heads_of(const Tensor& tensor) {
  return {floats(tensor), tensor.stride(0), tensor.stride(1), tensor.stride(2)};
}

/// With each position's heads side by side, as the next layer reads them.
Tensor empty_heads_like(const Tensor& part) {
  const int64_t row = part.size(1) * part.size(3);
  const bool positions_first = part.stride(2) > part.stride(0);
  return at::empty_strided(part.sizes(),
                           {positions_first ? row : row * part.size(2), part.size(3),
                            positions_first ? row * part.size(0) : row, 1},
                           part.options());
}

struct AttentionFunction : torch::autograd::Function<AttentionFunction> {
  struct Form {
    float scale;
    bool causal;
    cpu::DropoutMask dropout;
    /// If set, there is one input instead of three.
    std::optional<Packing> packing;

    Three parts_of(at::TensorList inputs) const {
      return packing ? packing->parts_of(inputs[0]) : Three{inputs[0], inputs[1], inputs[2]};
    }

    cpu::Attention kernel(const Three& parts, const Tensor& bias, const Tensor& output,
                          const Tensor& statistics) const {
      const auto& [query, key, value] = parts;
      return {query.size(0),
              query.size(1),
              query.size(2),
              key.size(2),
              query.size(3),
              scale,
              causal,
              dropout,
              heads_of(query),
              heads_of(key),
              heads_of(value),
              bias.defined() ? heads_of(bias) : cpu::Heads{},
              bias.defined() && bias.size(3) == 1,
              heads_of(output),
              floats(statistics)};
    }
  };

  static Tensor forward(AutogradContext* context, at::TensorList inputs, const Form& form,
                        const std::optional<Tensor>& any_bias) {
    const Tensor bias = any_bias.value_or(Tensor());
    const Three parts = form.parts_of(inputs);
    Tensor output = empty_heads_like(parts[0]);
    const Tensor statistics = at::empty({2 * output.numel() / output.size(3)}, output.options());
    form.kernel(parts, bias, output, statistics).forward();
    variable_list saved{output, statistics, bias};
    saved.insert(saved.end(), inputs.begin(), inputs.end());
    context->save_for_backward(saved);
    keep(*context, form);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::TensorList inputs = at::TensorList(saved).slice(3);
    const auto form = kept<Form>(*context);
    const Tensor gradient = with_strides(gradients[0], saved[0].strides());
    variable_list results;
    for (const Tensor& input : inputs)
      results.push_back(form.packing ? at::empty_like(input) : empty_heads_like(input));
    const auto [query, key, value] = form.parts_of(results);
    form.kernel(form.parts_of(inputs), saved[2], saved[0], saved[1])
        .backward(heads_of(gradient), heads_of(query), heads_of(key), heads_of(value));
    results.resize(results.size() + 2);
    return results;
  }
};

bool suits_attention(const Three& parts) {
  const auto& [query, key, value] = parts;
  const auto has_rows = [](const Tensor& part) {
    return is_plain(part) && part.dim() == 4 && part.stride(3) == 1;
  };
  return runs_in_cpu_fp32(query) && std::ranges::all_of(parts, has_rows) &&
         key.sizes() == value.sizes() && query.sizes().slice(0, 2) == key.sizes().slice(0, 2) &&
         query.size(3) == key.size(3);
}

bool suits_attention_mask(const Tensor& mask, const Tensor& query, const Tensor& key) {
  const std::array scores{query.size(0), query.size(1), query.size(2), key.size(2)};
  return (is_plain(mask) || is_plain(mask, at::kBool)) && !mask.requires_grad() &&
         mask.dim() >= 2 && at::is_expandable_to(mask.sizes(), scores);
}

/// As `cpu::Attention` takes it. An axis along which it is repeated takes no memory.
Tensor bias_of(Tensor mask, const Tensor& query, const Tensor& key) {
  mask = mask.expand({query.size(0), query.size(1), query.size(2), key.size(2)});
  for (int64_t axis = 0; axis < 4; ++axis) {
    if (mask.stride(axis) == 0) mask = mask.narrow(axis, 0, 1);
  }
  const int64_t queries = mask.size(2);
  const int64_t row =
      queries == 1 ? 1 : divide_up(queries, cpu::Attention::kStep) * cpu::Attention::kStep;
  const Tensor bias =
      at::full({mask.size(0), mask.size(1), mask.size(3), row}, -INFINITY, query.options());
  const Tensor used = bias.narrow(3, 0, queries).mT();
  mask.scalar_type() == at::kBool ? used.masked_fill_(mask, 0) : used.copy_(mask);
  return bias.expand({query.size(0), query.size(1), key.size(2), row});
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout,
                 bool causal, std::optional<double> scale, const Tensor& mask) {
  const Three parts{query, key, value};
  if (dropout < 0 || dropout >= 1 || !suits_attention(parts) ||
      (mask.defined() && (causal || !suits_attention_mask(mask, query, key))))
    return at::scaled_dot_product_attention(query, key, value, if_defined(mask), dropout, causal,
                                            scale);
  const AttentionFunction::Form form{
      static_cast<float>(scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))))), causal,
      draw_mask(dropout), Packing::of(parts)};
  const auto bias = mask.defined() ? std::optional(bias_of(mask, query, key)) : std::nullopt;
  if (!form.packing) return AttentionFunction::apply(at::TensorList(parts), form, bias);
  return AttentionFunction::apply(at::TensorList(Tensor(query._base())), form, bias);
}

}  // namespace stint::ops
