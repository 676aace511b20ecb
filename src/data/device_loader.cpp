#include "data/device_loader.hpp"

#include <utility>

#include "base/phase.hpp"
#include "stint/base/error.hpp"

namespace stint {

DeviceLoader::DeviceLoader(Device& device, const Dataset& dataset, int64_t batch_size, int workers)
    : is_gpu_(device.is_gpu()), dataset_(dataset), workers_(workers) {
  if (!dataset.source) return;
  for (const Field& field : dataset.source->schema().fields)
    uploaders_.emplace_back(device, std::min(batch_size, dataset.size()) * field.spec.bytes());
}

void DeviceLoader::start(const Sampler& from, Range lanes) {
  loader_ = std::make_unique<Loader>(dataset_, from, lanes, workers_);
  batch_ = nullptr;
  prefetched_ = false;
  failure_ = nullptr;
}

void DeviceLoader::send() {
  const Phase phase("reading data");
  batch_ = &loader_->next();
  const std::vector<Field>& fields = dataset_.source->schema().fields;
  for (size_t i = 0; i < fields.size(); ++i)
    uploaders_[i].send(batch_->fields[i].span().first(batch_->samples * fields[i].spec.bytes()));
}

DeviceBatch DeviceLoader::next() {
  if (!std::exchange(prefetched_, false)) send();
  if (failure_) std::rethrow_exception(failure_);
  DeviceBatch batch{*batch_, {}};
  for (Uploader& uploader : uploaders_) batch.fields.push_back(uploader.take());
  return batch;
}

void DeviceLoader::prefetch() {
  if (is_gpu_ && batch_ != nullptr && !std::exchange(prefetched_, true))
    failure_ = failure_of([&] { send(); });
}

}  // namespace stint
