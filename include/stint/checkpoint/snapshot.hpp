#pragma once

#include <string>
#include <vector>

#include "stint/checkpoint/manifest.hpp"
#include "stint/device/buffer.hpp"
#include "stint/io/safetensors.hpp"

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
  /// Makes room for these payloads' tensors ahead of time. The room is used again by every `take`.
  void reserve(const std::vector<Payload>& payloads);
  void take(std::vector<Payload> payloads);

  /// Writes and syncs each file in `directory`, which it makes if that is missing.
  std::vector<FileRecord> write(FileSystem& files, const Path& directory) const;

 private:
  Buffer<std::byte> staging_;
  std::vector<Payload> payloads_;
};

}  // namespace stint
