#include "stint/data/device_loader.hpp"

#include <utility>

#include "stint/base/error.hpp"
#include "stint/base/phase.hpp"

namespace stint {

DeviceLoader::DeviceLoader(Device& device, const Dataset& dataset, const Sampler& from, Range lanes,
                           int workers)
    : is_gpu_(device.is_gpu()),
      info_(dataset.source->info()),
      loader_(dataset, from, lanes, workers),
      inputs_(device, std::min(from.config().batch_size, dataset.size()) * info_.input.bytes()),
      targets_(device, std::min(from.config().batch_size, dataset.size()) * info_.target.bytes()) {}

void DeviceLoader::send() {
  const Phase phase("reading data");
  batch_ = &loader_.next();
  inputs_.send(batch_->inputs.span().first(batch_->samples * info_.input.bytes()));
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
