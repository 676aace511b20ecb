#include "stint/data/device_loader.hpp"

#include <utility>

#include "stint/base/error.hpp"
#include "stint/base/phase.hpp"

namespace stint {

DeviceLoader::DeviceLoader(Device& device, const Dataset& dataset, int64_t batch_size, int workers)
    : is_gpu_(device.is_gpu()),
      dataset_(dataset),
      info_(dataset.source ? dataset.source->info() : SourceInfo()),
      workers_(workers),
      inputs_(device, std::min(batch_size, dataset.size()) * info_.input_bytes()),
      targets_(device, std::min(batch_size, dataset.size()) * info_.target.bytes()) {}

void DeviceLoader::start(const Sampler& from, Range lanes) {
  loader_ = std::make_unique<Loader>(dataset_, from, lanes, workers_);
  batch_ = nullptr;
  prefetched_ = false;
  failure_ = nullptr;
}

void DeviceLoader::send() {
  const Phase phase("reading data");
  batch_ = &loader_->next();
  inputs_.send(batch_->inputs.span().first(batch_->samples * info_.input_bytes()));
  targets_.send(batch_->targets.span().first(batch_->samples * info_.target.bytes()));
}

DeviceBatch DeviceLoader::next() {
  if (!std::exchange(prefetched_, false)) send();
  if (failure_) std::rethrow_exception(failure_);
  return {*batch_, inputs_.take(), targets_.take()};
}

void DeviceLoader::prefetch() {
  if (is_gpu_ && batch_ != nullptr && !std::exchange(prefetched_, true))
    failure_ = failure_of([&] { send(); });
}

}  // namespace stint
