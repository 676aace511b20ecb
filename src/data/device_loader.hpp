#pragma once

#include <exception>

#include "data/loader.hpp"
#include "device/uploader.hpp"

namespace stint {

/// A batch, and where its values lie on the device.
struct DeviceBatch {
  const Batch& host;
  std::vector<std::byte*> fields;
};

/// A Loader whose batches go on to the device.
class DeviceLoader {
 public:
  /// It takes all its memory on the device here.
  DeviceLoader(Device& device, const Dataset& dataset, int64_t batch_size, int workers);

  void start(const Sampler& from, Range lanes);
  void stop() { loader_.reset(); }
  bool started() const { return loader_ != nullptr; }

  /// Valid until the next call of either method, and for work that the device has by then. Throws
  /// what reading it threw.
  DeviceBatch next();
  /// Starts a GPU's next batch on its way. Call it before waiting for the GPU.
  void prefetch();

 private:
  void send();

  bool is_gpu_;
  Dataset dataset_;
  int workers_;
  std::unique_ptr<Loader> loader_;
  /// One for each field.
  std::vector<Uploader> uploaders_;
  /// Null until the first batch, since a rank may never have one.
  const Batch* batch_ = nullptr;
  bool prefetched_ = false;
  std::exception_ptr failure_;
};

}  // namespace stint
