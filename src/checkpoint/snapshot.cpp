#include "checkpoint/snapshot.hpp"

#include <algorithm>
#include <utility>

#include "base/range.hpp"
#include "device/cpu.hpp"

namespace stint {
namespace {

/// A file leaves for the disk in such pieces. So a few pages are used again and again, and the
/// training data keeps its place in the page cache.
constexpr int64_t kPiece = int64_t{4} << 20U;

/// Keeps each staged tensor aligned for its type.
int64_t room_for(const TensorRef& tensor) { return divide_up(std::ssize(tensor.bytes), 8) * 8; }

void check_finite(const TensorRef& tensor) {
  if (tensor.fixed || tensor.spec.dtype != DType::kFloat32 || all_finite(tensor.floats())) return;
  throw Error("training diverged: " + tensor.name +
                  " holds NaN or infinity, and was not saved. Try a lower --lr",
              ExitCode::kDiverged);
}

}  // namespace

Payload Payload::of_tensors(std::string name, std::vector<TensorRef> tensors, bool must_be_finite) {
  std::string header = safetensors_header(tensors);
  return {std::move(name), std::move(header), std::move(tensors), must_be_finite};
}

void Snapshot::reserve(const std::vector<Payload>& payloads) {
  int64_t bytes = 0;
  for (const Payload& payload : payloads) {
    for (const TensorRef& tensor : payload.tensors) bytes += room_for(tensor);
  }
  if (bytes > staging_.size()) staging_ = device_.buffer<std::byte>(bytes, Device::Place::kPinned);
}

void Snapshot::take(std::vector<Payload> payloads) {
  reserve(payloads);
  payloads_ = std::move(payloads);
  std::byte* next = staging_.data();
  device_.order(Stream::kCompute, Stream::kSave);
  for (Payload& payload : payloads_) {
    for (TensorRef& tensor : payload.tensors) {
      const std::span staged(next, tensor.bytes.size());
      device_.copy(std::exchange(tensor.bytes, staged), staged, Stream::kSave);
      next += room_for(tensor);
    }
  }
  copied_->record(Stream::kSave);
}

std::vector<FileRecord> Snapshot::write(FileSystem& files, const Path& directory) const {
  copied_->wait();
  files.make_directory(directory);
  std::vector<FileRecord> records;
  for (const Payload& payload : payloads_) {
    FileRecord& record = records.emplace_back();
    files.write(directory / payload.name, [&](WritableFile& file) {
      Checksum checksum;
      int64_t size = 0;
      const auto append = [&](Bytes bytes) {
        while (!bytes.empty()) {
          const Bytes piece = bytes.first(std::min(std::ssize(bytes), kPiece - (size % kPiece)));
          checksum.add(piece);
          file.append(piece);
          size += std::ssize(piece);
          bytes = bytes.subspan(piece.size());
          if (size % kPiece == 0) file.write_behind();
        }
      };
      append(bytes_of(payload.text));
      for (const TensorRef& tensor : payload.tensors) {
        if (payload.must_be_finite) check_finite(tensor);
        append(tensor.bytes);
      }
      record = {payload.name, size, checksum.hex()};
    });
  }
  return records;
}

}  // namespace stint
