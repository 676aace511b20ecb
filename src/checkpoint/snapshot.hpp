#pragma once

#include <string>
#include <vector>

#include "checkpoint/manifest.hpp"
#include "device/device.hpp"
#include "io/safetensors.hpp"

namespace stint {

/// One file of a checkpoint: some text, then views of live tensors.
struct Payload {
  std::string name;
  std::string text;
  std::vector<TensorRef> tensors;
  /// Writing throws, as divergence, if a float is NaN or infinite.
  bool must_be_finite = false;

  static Payload of_tensors(std::string name, std::vector<TensorRef> tensors, bool must_be_finite);
};

/// A copy of one rank's payloads, so that training can go on while they are written.
class Snapshot {
 public:
  /// The payloads' tensors are on this device.
  explicit Snapshot(Device& device = cpu_device())
      : device_(device), copied_(device.make_event()) {}

  /// Makes room for these payloads' tensors ahead of time. The room is used again by every `take`.
  void reserve(const std::vector<Payload>& payloads);
  /// A GPU copies on `Stream::kSave`, so work that changes the tensors must be ordered after that.
  void take(std::vector<Payload> payloads);

  /// With no copy, for tensors on the host. They must not change until they are written.
  void borrow(std::vector<Payload> payloads) { payloads_ = std::move(payloads); }

  /// Writes and syncs each file in `directory`, which it makes if that is missing.
  std::vector<FileRecord> write(FileSystem& files, const Path& directory) const;

 private:
  Device& device_;
  std::unique_ptr<Event> copied_;
  Buffer<std::byte> staging_;
  std::vector<Payload> payloads_;
};

}  // namespace stint
