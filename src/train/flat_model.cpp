#include "train/flat_model.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "device/cpu.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// For a model that does not show its vocabulary. Empty for other data.
std::string largest_token_in(const Batch& batch) {
  const int64_t window = batch.schema->window();
  if (window == 0) return "";
  const std::span tokens(reinterpret_cast<const int64_t*>(batch.fields[0].data()),
                         batch.samples * window);
  const int64_t at = std::ranges::max_element(tokens) - tokens.begin();
  return fmt::format("\nTheir largest token is {}: {}", tokens[at],
                     batch.schema->place_of_token(batch.rows[at / window], at % window));
}

}  // namespace

FlatModel::FlatModel(const BackendRequest& request, int ranks)
    : device_(request.device),
      schema_(request.schema),
      config_(request.config),
      use_(request.use),
      validates_(request.validates),
      frozen_(device_, config_) {
  // Before the back end starts threads, which inherit the mode. A script's threads run already.
  if (!config_.is_script()) flush_denormals();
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
    if (item.role == kFrozen && item.listed) frozen_.add(reference);
    (item.listed ? state_dict_ : unlisted_state_).push_back(std::move(reference));
  }
  // The widest type first, so that every tensor of a file is aligned.
  for (std::vector<TensorRef>* list : {&state_dict_, &unlisted_state_})
    std::ranges::stable_sort(*list, std::greater(),
                             [](const TensorRef& tensor) { return size_of(tensor.spec.dtype); });
  if (hooks() != nullptr) hooks()->share(weights_);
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

std::vector<TensorRef> FlatModel::average_dict() const {
  const std::span<std::byte> all = std::as_writable_bytes(weights());
  std::vector<TensorRef> tensors = state_dict_;
  for (TensorRef& tensor : tensors) {
    const std::byte* first = tensor.bytes.data();
    if (std::greater_equal()(first, all.data()) && std::less()(first, all.data() + all.size()))
      tensor.bytes =
          std::as_writable_bytes(average()).subspan(first - all.data(), tensor.bytes.size());
  }
  return tensors;
}

std::vector<Payload> FlatModel::files() {
  std::vector<Payload> files{frozen_.file_of(kModelFile, state_dict_)};
  if (!unlisted_state_.empty())
    files.push_back(Payload::of_tensors(kBuffersFile, unlisted_state_, /*must_be_finite=*/true));
  if (!average().empty()) files.push_back(frozen_.file_of(kAverageFile, average_dict()));
  return files;
}

void FlatModel::load_average(const Path& file) {
  const WeightFiles files(file);
  std::vector<TensorRef> tensors = average_dict();
  std::erase_if(tensors, [&](const TensorRef& own) { return files.left_out().contains(own.name); });
  load_weights(files, device_, tensors);
}

void FlatModel::with_buffers(const std::function<void()>& work) {
  reset();
  work();
  device_.copy(working_statistics_.span(), part_of(weights(), layout_.statistics()));
  device_.copy(working_counters_.span(), counters_.span());
}

Backend& FlatModel::reset() {
  device_.copy(part_of(weights(), layout_.statistics()), working_statistics_.span());
  device_.copy(counters_.span(), working_counters_.span());
  return *backend_;
}

void FlatModel::check(const Batch& batch) const {
  check_vocabulary(batch, backend_->language().vocabulary);
  if (use_ == Use::kTrain || use_ == Use::kEvaluate) check_targets(config_.loss, schema_, batch);
  backend_->check(batch);
}

int64_t FlatModel::load(const Path& file, const std::vector<std::string>& skipped,
                        bool is_checkpoint) {
  const int64_t taken = frozen_.load(WeightFiles(file), state_dict_, skipped, is_checkpoint);
  backend_->take_loaded_tensors();
  return taken;
}

void FlatModel::load_checkpoint(const Path& directory) {
  load(directory / kModelFile, {}, /*is_checkpoint=*/true);
  if (!unlisted_state_.empty())
    load_weights(WeightFiles(directory / kBuffersFile), device_, unlisted_state_);
}

void FlatModel::train(const DeviceBatch& batch, const LaneContext& lane,
                      kernels::StepFactors factors, const GradientOutput& output,
                      std::span<int64_t> counters) {
  reset().forward(batch, lane);
  // The statistics end the flat buffer, so they must be final before the first bucket leaves.
  if (!counters.empty()) device_.copy(working_counters_.span(), counters);
  if (statistics_.size() > 0) {
    float* changes = output.gradient.data() + layout_.statistics().begin;
    device_.zero(not_finite_.span());
    device_.run(kernels::StatisticChanges{
        statistics_.data(), statistics_.size(), weights_.data() + layout_.statistics().begin,
        working_statistics_.data(), static_cast<float>(factors.statistics), changes,
        not_finite_.data()});
    // A lane with one value per channel has no variance to tell of.
    device_.run(kernels::DropChanges{statistics_.data(), statistics_.size(), not_finite_.data(),
                                     changes, &lane.score.score->lacked_variance});
  }
  if (!objective_of(config_.loss).is_models_own())
    return backend_->backward(factors.gradient, &output);
  // The model's mean may be over nothing, and the NaN of that must not leave in a bucket.
  int64_t cleared_from = layout_.statistics().begin;
  const auto clear = [&](int64_t first) {
    device_.run(kernels::ClearEmptyLane{lane.score.score, output.gradient.data() + first,
                                        std::exchange(cleared_from, first) - first});
  };
  Ready ready;
  if (output.ready) {
    ready = [&](int64_t first) {
      clear(first);
      output.ready(first);
    };
  }
  const GradientOutput cleared{output.gradient, output.used, ready};
  backend_->backward(factors.gradient, &cleared);
  clear(0);
}

Trial FlatModel::try_out(const Dataset& dataset) {
  if (!backend_->needs_dry_run()) return {};
  const Sampler first({.samples = dataset.size(),
                       .batch_size = std::min<int64_t>(2, config_.batch_size),
                       .lanes = 1});
  DeviceLoader loader(device_, dataset, 2, /*workers=*/0);
  loader.start(first, {0, 1});
  for (int64_t tries = first.steps_per_epoch(); tries > 0; --tries) {
    const DeviceBatch batch = loader.next();
    if (batch.host.samples == 0) continue;
    check(batch.host);
    try {
      Trial trial = reset().examine(batch);
      check_vocabulary(batch.host, backend_->language().vocabulary);
      run_in_each_mode(batch);
      return trial;
    } catch (const std::exception& error) {
      if (exit_code_of(error) == ExitCode::kRunAgain) throw;
      const bool is_refusal = exit_code_of(error) == ExitCode::kBadInput;
      throw InputError(fmt::format("{}{}: {}{}", config_.model.name,
                                   is_refusal ? "" : " cannot run on the first samples",
                                   error.what(), is_refusal ? "" : largest_token_in(batch.host)));
    }
  }
  return {};
}

void FlatModel::run_in_each_mode(const DeviceBatch& batch) {
  if (use_ != Use::kTrain && use_ != Use::kEvaluate) return;
  const Buffer<kernels::Score> scores = device_.buffer<kernels::Score>(3);
  const auto place = [&](int i) {
    return ScorePlace{scores.data() + i, &scores.data()[i].lacked_variance};
  };
  if (use_ == Use::kTrain) {
    reset().forward(batch, {0, /*training=*/true, place(0)});
    backend_->backward(1, nullptr);
    reset().forward(batch, {0, /*training=*/true, place(1)});
  }
  if (validates_) evaluate(batch, 0, place(2));
  std::array<kernels::Score, 3> results{};
  device_.copy(scores.span(), std::span<kernels::Score>(results));
  device_.synchronise();
  const double once = results[0].loss.sum;
  const double again = results[1].loss.sum;
  if (once == again || std::isnan(once) || config_.allow_nondeterministic) return;
  throw InputError(fmt::format(
      "it gives the loss {} and then {} for the same samples and seed, so it keeps state that no "
      "checkpoint would hold. Register that as a buffer, and draw from PyTorch's generator",
      once, again));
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
