#include "model_memory.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "stint/device/kernels.hpp"

namespace stint {
namespace {

void move_to(void* place, const at::Tensor& tensor) {
  tensor.set_data(at::from_blob(place, tensor.sizes(), tensor.scalar_type()).copy_(tensor));
}

TensorRef reference_to(const std::string& name, const at::Tensor& tensor) {
  return {name,
          {tensor.is_floating_point() ? DType::kFloat32 : DType::kInt64, tensor.sizes().vec()},
          {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()}};
}

}  // namespace

ModelMemory::ModelMemory(const Model& model, int ranks) {
  const at::NoGradGuard no_grad;
  for (const auto& item : model.named_parameters()) {
    if (!item->requires_grad()) continue;
    layout_.append(item.key(), item->sizes().vec());
    trained_.push_back(item.value());
  }
  for (const at::Tensor& buffer : model.buffers()) {
    if (buffer.is_floating_point()) {
      statistics_.push_back(layout_.append_statistics(buffer.numel()));
    } else {
      counters_.resize(counters_.size() + buffer.numel());
    }
  }
  sharding_ = Sharding(layout_.size(), ranks);
  weights_ = Buffer<float>(sharding_.padded_size());

  for (size_t i = 0; i < trained_.size(); ++i)
    move_to(weights_.data() + layout_.segments()[i].elements.begin, trained_[i]);
  auto statistic = statistics_.begin();
  int64_t* counter = counters_.data();
  for (const at::Tensor& buffer : model.buffers()) {
    if (buffer.is_floating_point()) {
      move_to(weights_.data() + (statistic++)->begin, buffer);
    } else {
      move_to(std::exchange(counter, counter + buffer.numel()), buffer);
    }
  }

  for (const auto& items : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& item : items) state_dict_.push_back(reference_to(item.key(), item.value()));
  }
  // The widest type first, so that every tensor of a file is aligned.
  std::ranges::stable_partition(
      state_dict_, [](const TensorRef& tensor) { return tensor.spec.dtype == DType::kInt64; });
}

void ModelMemory::keep_buffers() {
  kept_statistics_.assign(statistics().begin(), statistics().end());
  kept_counters_ = counters_;
}

void ModelMemory::restore_buffers() {
  std::ranges::copy(kept_statistics_, statistics().begin());
  std::ranges::copy(kept_counters_, counters_.begin());
}

bool ModelMemory::write_changes(double share, std::span<float> gradient) const {
  bool all_finite = true;
  const int64_t first = layout_.statistics().begin;
  for (const Range elements : statistics_) {
    for (int64_t i = elements.begin; i < elements.end; ++i)
      gradient[i] = static_cast<float>(share) * (weights()[i] - kept_statistics_[i - first]);
    // A lane with one value per channel has no variance to tell of.
    const std::span<float> change = gradient.subspan(elements.begin, elements.size());
    if (kernels::all_finite(change)) continue;
    std::ranges::fill(change, 0.0F);
    all_finite = false;
  }
  return all_finite;
}

}  // namespace stint
