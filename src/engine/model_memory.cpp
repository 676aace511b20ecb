#include "model_memory.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "stint/base/error.hpp"
#include "stint/model/tensor_types.hpp"
#include "torch_device.hpp"

namespace stint {
namespace {

using Role = NetworkTensor::Role;

/// Each tensor under its first name.
std::vector<NetworkTensor> without_ties(std::vector<NetworkTensor> tensors) {
  std::set<const void*> seen;
  std::erase_if(tensors, [&](const NetworkTensor& item) {
    return !seen.insert(item.tensor.unsafeGetTensorImpl()).second;
  });
  return tensors;
}

}  // namespace

ModelMemory::ModelMemory(const std::vector<NetworkTensor>& tensors, Device& device, int ranks,
                         std::optional<int64_t> bucket_bytes)
    : device_(device) {
  const std::vector<NetworkTensor> distinct = without_ties(tensors);
  for (const NetworkTensor& item : distinct) {
    if (item.role != Role::kParameter || !item.tensor.requires_grad()) continue;
    layout_.append(item.name, item.tensor.sizes().vec());
    trained_.push_back(item.tensor);
  }
  std::vector<Range> statistics;
  int64_t counters = 0;
  for (const NetworkTensor& item : distinct) {
    const int64_t count = item.tensor.numel();
    if (item.role == Role::kState && item.tensor.is_floating_point()) {
      const int64_t end = layout_.append_statistics(count).end - layout_.statistics().begin;
      statistics.push_back({end - count, end});
    } else if (item.role == Role::kState) {
      counters += count;
    }
  }
  sharding_ = Sharding(layout_.size(), ranks, bucket_bytes);
  weights_ = device.buffer<float>(sharding_.padded_size());
  counters_ = device.buffer<int64_t>(counters);
  working_statistics_ = device.buffer<float>(layout_.statistics().size());
  working_counters_ = device.buffer<int64_t>(counters);
  statistics_ = device.buffer_of(statistics);
  not_finite_ = device.buffer<uint64_t>(statistics_.size());

  list_tensors(tensors, place_tensors(distinct, statistics));
  device.copy(working_statistics_.span(), part_of(weights(), layout_.statistics()));
  device.copy(working_counters_.span(), counters_.span());
}

ModelMemory::Homes ModelMemory::place_tensors(const std::vector<NetworkTensor>& distinct,
                                              const std::vector<Range>& statistics) {
  const at::NoGradGuard no_grad;
  const at::Device device = torch_device(device_);
  Homes homes;
  auto segment = layout_.segments().begin();
  auto statistic = statistics.begin();
  int64_t counter = 0;
  for (const NetworkTensor& item : distinct) {
    const at::Tensor& tensor = item.tensor;
    const auto move_to = [&](void* working, void* home) {
      if (tensor.numel() > 0)
        tensor.set_data(
            at::from_blob(working, tensor.sizes(), tensor.options().device(device)).copy_(tensor));
      homes[tensor.unsafeGetTensorImpl()] = home;
    };
    if (item.role == Role::kParameter && tensor.requires_grad()) {
      float* place = weights_.data() + (segment++)->elements.begin;
      move_to(place, place);
    } else if (item.role == Role::kState && tensor.is_floating_point()) {
      const int64_t at = (statistic++)->begin;
      move_to(working_statistics_.data() + at, weights_.data() + layout_.statistics().begin + at);
    } else if (item.role == Role::kState) {
      const int64_t at = std::exchange(counter, counter + tensor.numel());
      move_to(working_counters_.data() + at, counters_.data() + at);
    } else {
      // Its own copy, since it may be a view of a tensor that has just moved.
      tensor.set_data(
          tensor.to(device, /*non_blocking=*/false).clone(at::MemoryFormat::Contiguous));
    }
    if (item.role != Role::kState) watched_.push_back({item.name, tensor, tensor._version()});
  }
  return homes;
}

void ModelMemory::list_tensors(const std::vector<NetworkTensor>& tensors, const Homes& homes) {
  for (const NetworkTensor& item : tensors) {
    if (!item.listed && item.role != Role::kState) continue;
    if (item.tensor.is_complex())
      throw InputError(
          fmt::format("the buffer {} is complex: register it with `persistent=False`", item.name));
    TensorRef reference{
        item.name, {stored_type_of(item.tensor.scalar_type()), item.tensor.sizes().vec()}, {}};
    void* place = nullptr;
    if (const auto home = homes.find(item.tensor.unsafeGetTensorImpl()); home != homes.end()) {
      place = home->second;
    } else {
      place = kept_.emplace_back(item.tensor.detach().to(scalar_type_of(reference.spec.dtype)))
                  .data_ptr();
      reference.fixed = item.role == Role::kConstant && guess_role(item.tensor) == Role::kConstant;
    }
    reference.bytes = {static_cast<std::byte*>(place), static_cast<size_t>(reference.spec.bytes())};
    (item.listed ? state_dict_ : unlisted_state_).push_back(std::move(reference));
  }
  // The widest type first, so that every tensor of a file is aligned.
  for (std::vector<TensorRef>* list : {&state_dict_, &unlisted_state_})
    std::ranges::stable_sort(*list, std::greater(),
                             [](const TensorRef& tensor) { return size_of(tensor.spec.dtype); });
}

void ModelMemory::check_unchanged() const {
  for (const Watched& item : watched_) {
    if (item.tensor._version() == item.version) continue;
    throw InputError(fmt::format(
        "the model changes {} while it runs, which no resume could repeat. Only buffers of finite "
        "float32 or of int64 may change",
        item.name));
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
