#include "backends/libtorch/engine/gradient_writer.hpp"

#include <torch/csrc/autograd/autograd.h>

#include "backends/libtorch/ops/gradient_slots.hpp"

namespace stint {

GradientWriter::GradientWriter(Device& device, std::vector<at::Tensor> trained,
                               const FlatLayout& layout, std::span<float> weights)
    : device_(device), trained_(std::move(trained)), layout_(layout), weights_(weights) {
  for (size_t i = 0; i < trained_.size(); ++i) {
    trained_[i].register_hook([this, i](const at::Tensor& gradient) {
      return output_ != nullptr && gradient.defined() ? write(i, gradient) : gradient;
    });
  }
}

void GradientWriter::backward(const at::Tensor& loss, double factor, const GradientOutput* output) {
  const std::vector<Segment>& segments = layout_.segments();
  output_ = output;
  written_.assign(segments.size(), false);
  first_ready_ = segments.size();
  const GradientSlots slots(output != nullptr ? weights_ : std::span<float>(),
                            output != nullptr ? output->gradient : std::span<float>());
  torch::autograd::grad({loss}, trained_, {at::scalar_tensor(factor, loss.options())},
                        /*retain_graph=*/false, /*create_graph=*/false, /*allow_unused=*/true);
  for (size_t i = 0; i < segments.size() && output != nullptr; ++i) {
    if (!written_[i]) device_.zero(part_of(output->gradient, segments[i].elements));
  }
}

/// Returns what autograd is to keep instead, so that the gradient's own memory is free at once.
at::Tensor GradientWriter::write(size_t parameter, const at::Tensor& gradient) {
  const std::vector<Segment>& segments = layout_.segments();
  float* slot = output_->gradient.data() + segments[parameter].elements.begin;
  at::Tensor kept = gradient;
  if (gradient.const_data_ptr() != slot)
    kept = at::from_blob(slot, segments[parameter].shape, gradient.options()).copy_(gradient);
  output_->used[parameter] = true;
  written_[parameter] = true;
  if (parameter + 1 != first_ready_) return kept;
  while (first_ready_ > 0 && written_[first_ready_ - 1]) --first_ready_;
  if (output_->ready) output_->ready(segments[first_ready_].elements.begin);
  return kept;
}

}  // namespace stint
