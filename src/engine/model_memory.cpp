#include "model_memory.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "torch_device.hpp"

namespace stint {
namespace {

TensorRef reference_to(const std::string& name, const at::Tensor& tensor, void* place) {
  return {name,
          {tensor.is_floating_point() ? DType::kFloat32 : DType::kInt64, tensor.sizes().vec()},
          {static_cast<std::byte*>(place), tensor.nbytes()}};
}

}  // namespace

ModelMemory::ModelMemory(const Model& model, Device& device, int ranks,
                         std::optional<int64_t> bucket_bytes)
    : device_(device) {
  for (const auto& item : model.named_parameters()) {
    if (!item->requires_grad()) continue;
    layout_.append(item.key(), item->sizes().vec());
    trained_.push_back(item.value());
  }
  std::vector<Range> statistics;
  int64_t counters = 0;
  for (const at::Tensor& buffer : model.buffers()) {
    if (buffer.is_floating_point()) {
      const int64_t end =
          layout_.append_statistics(buffer.numel()).end - layout_.statistics().begin;
      statistics.push_back({end - buffer.numel(), end});
    } else {
      counters += buffer.numel();
    }
  }
  sharding_ = Sharding(layout_.size(), ranks, bucket_bytes);
  weights_ = device.buffer<float>(sharding_.padded_size());
  counters_ = device.buffer<int64_t>(counters);
  working_statistics_ = device.buffer<float>(layout_.statistics().size());
  working_counters_ = device.buffer<int64_t>(counters);
  statistics_ = device.buffer_of(statistics);
  not_finite_ = device.buffer<uint64_t>(statistics_.size());

  place_tensors(model, statistics);
  device.copy(working_statistics_.span(), part_of(weights(), layout_.statistics()));
  device.copy(working_counters_.span(), counters_.span());
  // The widest type first, so that every tensor of a file is aligned.
  std::ranges::stable_partition(
      state_dict_, [](const TensorRef& tensor) { return tensor.spec.dtype == DType::kInt64; });
}

void ModelMemory::place_tensors(const Model& model, const std::vector<Range>& statistics) {
  const at::NoGradGuard no_grad;
  const at::Device device = torch_device(device_);
  const auto move_to = [&](void* place, const at::Tensor& tensor) {
    tensor.set_data(
        at::from_blob(place, tensor.sizes(), tensor.options().device(device)).copy_(tensor));
  };
  auto segment = layout_.segments().begin();
  for (const auto& item : model.named_parameters()) {
    if (item->requires_grad()) {
      move_to(weights_.data() + (segment++)->elements.begin, *item);
    } else {
      item->set_data(item->to(device));
    }
    state_dict_.push_back(reference_to(item.key(), *item, item->data_ptr()));
  }
  auto statistic = statistics.begin();
  int64_t counter = 0;
  for (const auto& item : model.named_buffers()) {
    if (item->is_floating_point()) {
      const int64_t at = (statistic++)->begin;
      move_to(working_statistics_.data() + at, *item);
      state_dict_.push_back(
          reference_to(item.key(), *item, weights_.data() + layout_.statistics().begin + at));
    } else {
      const int64_t at = std::exchange(counter, counter + item->numel());
      move_to(working_counters_.data() + at, *item);
      state_dict_.push_back(reference_to(item.key(), *item, counters_.data() + at));
    }
  }
}

void ModelMemory::reset_buffers() {
  device_.copy(part_of(weights(), layout_.statistics()), working_statistics_.span());
  device_.copy(counters_.span(), working_counters_.span());
}

void ModelMemory::write_changes(double share, std::span<float> gradient,
                                std::span<int64_t> counters, uint64_t* dropped) {
  if (!counters.empty()) device_.copy(working_counters_.span(), counters);
  if (statistics_.size() == 0) return;
  float* changes = gradient.data() + layout_.statistics().begin;
  device_.zero(not_finite_.span());
  device_.run(passes::StatisticChanges{
      statistics_.data(), statistics_.size(), weights_.data() + layout_.statistics().begin,
      working_statistics_.data(), static_cast<float>(share), changes, not_finite_.data()});
  // A lane with one value per channel has no variance to tell of.
  device_.run(passes::DropChanges{statistics_.data(), statistics_.size(), not_finite_.data(),
                                  changes, dropped});
}

}  // namespace stint
