#include "data/loader.hpp"

#include <array>

#include "base/keyed_random.hpp"

namespace stint {
namespace {

constexpr int kJobsPerWorker = 2;

}  // namespace

void check_vocabulary(const Batch& batch, int64_t vocabulary) {
  if (batch.schema->window() == 0) return;
  for (int64_t i = 0; i < batch.samples; ++i) {
    const auto own = [&](size_t field) {
      const int64_t bytes = batch.schema->fields[field].spec.bytes();
      return batch.fields[field].span().subspan(i * bytes, bytes);
    };
    check_vocabulary(*batch.schema, batch.rows[i], std::array{own(0), own(1)}, vocabulary);
  }
}

Loader::Loader(Dataset dataset, Sampler from, Range lanes, int workers)
    : dataset_(std::move(dataset)),
      cursor_(std::move(from)),
      lanes_(lanes),
      next_lane_(lanes.begin) {
  // On tiny data a rank's lanes may never have a sample; then `next` is never called.
  if (lanes.empty() || lanes.begin >= Sampler(cursor_.config()).active_lanes()) return;
  const int64_t most = std::min(cursor_.config().batch_size, dataset_.size());
  jobs_.resize(1 + (workers * kJobsPerWorker));
  for (Job& job : jobs_) {
    for (const Field& field : dataset_.source->schema().fields)
      job.batch.fields.emplace_back(most * field.spec.bytes());
  }
  for (size_t i = 1; i < jobs_.size(); ++i) {
    plan(jobs_[i]);
    waiting_.push_back(&jobs_[i]);
  }
  for (int i = 0; i < workers; ++i) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

const Batch& Loader::next() {
  Job& spent = jobs_.at(current_);
  plan(spent);
  if (workers_.empty()) {
    fill(spent);
    return spent.batch;
  }
  current_ = (current_ + 1) % jobs_.size();
  const Job& job = jobs_[current_];
  std::unique_lock lock(mutex_);
  spent.done = false;
  waiting_.push_back(&spent);
  changed_.notify_all();
  changed_.wait(lock, [&] { return job.done; });
  if (job.failure) std::rethrow_exception(job.failure);
  return job.batch;
}

void Loader::plan(Job& job) {
  while (next_lane_ >= std::min(lanes_.end, cursor_.active_lanes())) {
    cursor_.advance();
    if (cursor_.exhausted()) cursor_.start_next_epoch();
    next_lane_ = lanes_.begin;
  }
  job.indices = cursor_.indices(next_lane_++);
  job.epoch = dataset_.varies_by_epoch ? cursor_.epoch() : 0;
}

void Loader::fill(Job& job) const {
  Batch& batch = job.batch;
  const std::vector<Field>& fields = dataset_.source->schema().fields;
  std::vector<std::span<std::byte>> next(fields.size());
  for (size_t i = 0; i < fields.size(); ++i)
    next[i] = batch.fields[i].span().first(fields[i].spec.bytes());
  batch.schema = &dataset_.source->schema();
  batch.samples = 0;
  batch.rows.clear();
  batch.skipped.clear();
  for (const int64_t index : job.indices) {
    const int64_t row = dataset_.row(index, job.epoch);
    try {
      dataset_.source->draw(
          row, make_key(Purpose::kTransform, cursor_.config().seed, job.epoch, row), next);
      for (std::span<std::byte>& place : next) place = {place.data() + place.size(), place.size()};
      ++batch.samples;
      batch.rows.push_back(row);
    } catch (const BadSample& error) {
      batch.skipped.push_back({row, error.what()});
    }
  }
}

void Loader::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    Job& job = *waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    const std::exception_ptr failure = failure_of([&] { fill(job); });
    lock.lock();
    job.failure = failure;
    job.done = true;
    changed_.notify_all();
  }
}

}  // namespace stint
