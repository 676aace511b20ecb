#include <utility>

#include "device/cpu.hpp"
#include "train/flat_model.hpp"

namespace stint {

FlatModel::FlatModel(const BackendRequest& request, int ranks)
    : device_(request.device), schema_(request.schema), loss_(request.config.loss) {
  // Before the back end starts threads, which inherit the mode.
  flush_denormals();
  backend_ = backend_spec().create(request);
  bind(lay_out(ranks, request.config.bucket_size));
  device_.copy(working_statistics_.span(), part_of(weights(), layout_.statistics()));
  device_.copy(working_counters_.span(), counters_.span());
}

std::vector<int64_t> FlatModel::lay_out(int ranks, std::optional<int64_t> bucket_bytes) {
  const std::vector<ModelTensor>& tensors = backend_->tensors();
  std::vector<int64_t> offsets(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].role != ModelTensor::Role::kTrained || tensors[i].tied_to) continue;
    layout_.append(tensors[i].name, tensors[i].spec.shape);
    offsets[i] = layout_.segments().back().elements.begin;
  }
  std::vector<Range> statistics;
  int64_t counters = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].role != ModelTensor::Role::kBuffer || tensors[i].tied_to) continue;
    const int64_t count = element_count(tensors[i].spec.shape);
    if (tensors[i].spec.dtype == DType::kFloat32) {
      offsets[i] = layout_.append_statistics(count).begin - layout_.statistics().begin;
      statistics.push_back({offsets[i], offsets[i] + count});
    } else {
      offsets[i] = std::exchange(counters, counters + count);
    }
  }
  sharding_ = Sharding(layout_.size(), ranks, bucket_bytes);
  weights_ = device_.buffer<float>(sharding_.padded_size());
  counters_ = device_.buffer<int64_t>(counters);
  working_statistics_ = device_.buffer<float>(layout_.statistics().size());
  working_counters_ = device_.buffer<int64_t>(counters);
  statistics_ = device_.buffer_of(statistics);
  not_finite_ = device_.buffer<uint64_t>(statistics_.size());
  return offsets;
}

void FlatModel::bind(const std::vector<int64_t>& offsets) {
  using enum ModelTensor::Role;
  const std::vector<ModelTensor>& tensors = backend_->tensors();
  std::vector<void*> places(tensors.size());
  // Where the run's state keeps each, which for a buffer is not where the back end works.
  std::vector<void*> homes(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ModelTensor& item = tensors[i];
    if (item.tied_to) {
      homes[i] = homes[*item.tied_to];
    } else if (item.role == kTrained) {
      homes[i] = places[i] = weights_.data() + offsets[i];
    } else if (item.role == kBuffer && item.spec.dtype == DType::kFloat32) {
      places[i] = working_statistics_.data() + offsets[i];
      homes[i] = weights_.data() + layout_.statistics().begin + offsets[i];
    } else if (item.role == kBuffer) {
      places[i] = working_counters_.data() + offsets[i];
      homes[i] = counters_.data() + offsets[i];
    }
    if (!item.listed && item.role != kBuffer) continue;
    std::byte* home =
        item.own_memory != nullptr ? item.own_memory : static_cast<std::byte*>(homes[i]);
    TensorRef reference{item.name, item.spec, {home, static_cast<size_t>(item.spec.bytes())}};
    reference.fixed = item.fixed;
    (item.listed ? state_dict_ : unlisted_state_).push_back(std::move(reference));
  }
  // The widest type first, so that every tensor of a file is aligned.
  for (std::vector<TensorRef>* list : {&state_dict_, &unlisted_state_})
    std::ranges::stable_sort(*list, std::greater(),
                             [](const TensorRef& tensor) { return size_of(tensor.spec.dtype); });
  backend_->bind(places, layout_, weights());
}

std::string FlatModel::head() const {
  using enum ModelTensor::Role;
  std::string last;
  for (const ModelTensor& item : backend_->tensors()) {
    if (item.role == kTrained || item.role == kFrozen) last = item.name;
  }
  return last.substr(0, last.rfind('.'));
}

Backend& FlatModel::reset() {
  device_.copy(part_of(weights(), layout_.statistics()), working_statistics_.span());
  device_.copy(counters_.span(), working_counters_.span());
  return *backend_;
}

void FlatModel::check(const Batch& batch) const {
  check_targets(loss_, schema_, batch);
  backend_->check(batch);
}

void FlatModel::train(const DeviceBatch& batch, const LaneContext& lane, double share,
                      double loss_scale, const GradientOutput& output,
                      std::span<int64_t> counters) {
  reset().forward(batch, lane);
  // The statistics end the flat buffer, so they must be final before the first bucket leaves.
  if (!counters.empty()) device_.copy(working_counters_.span(), counters);
  if (statistics_.size() > 0) {
    float* changes = output.gradient.data() + layout_.statistics().begin;
    device_.zero(not_finite_.span());
    device_.run(kernels::StatisticChanges{
        statistics_.data(), statistics_.size(), weights_.data() + layout_.statistics().begin,
        working_statistics_.data(), static_cast<float>(share), changes, not_finite_.data()});
    // A lane with one value per channel has no variance to tell of.
    device_.run(kernels::DropChanges{statistics_.data(), statistics_.size(), not_finite_.data(),
                                     changes, &lane.score.score->lacked_variance});
  }
  backend_->backward(share * loss_scale, &output);
}

void FlatModel::dry_run(const DeviceBatch& batch, bool validates) {
  const Buffer<kernels::Score> score = device_.buffer<kernels::Score>(1);
  const ScorePlace place{score.data(), &score.data()->lacked_variance};
  reset().forward(batch, {0, /*training=*/true, place});
  backend_->backward(1, nullptr);
  if (validates) evaluate(batch, 0, place);
  device_.synchronise();
}

std::optional<BackendSpec>& registered_backend() {
  static std::optional<BackendSpec> spec;
  return spec;
}

const BackendSpec& backend_spec() {
  if (const std::optional<BackendSpec>& spec = registered_backend()) return *spec;
  throw Error("no back end is loaded");
}

}  // namespace stint
