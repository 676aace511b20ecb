#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// A named view of a tensor in memory that someone else owns.
struct TensorRef {
  std::string name;
  TensorSpec spec;
  std::span<std::byte> bytes;
  /// A constant that need not be finite, and that a file of weights may lack.
  bool fixed = false;

  static TensorRef of_floats(std::string name, Shape shape, std::span<float> values) {
    return {std::move(name), {DType::kFloat32, std::move(shape)}, std::as_writable_bytes(values)};
  }

  /// Only for a float32 tensor.
  std::span<float> floats() const {
    return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
  }
};

using SafetensorsMetadata = std::map<std::string, std::string>;

/// A tensor of a file, in any type that safetensors has.
struct StoredTensor {
  std::string name;
  /// Such as "F32".
  std::string dtype;
  Shape shape;
};

/// The start of a safetensors file. The tensors' bytes follow it, in order and with no gaps.
std::string safetensors_header(const std::vector<TensorRef>& tensors,
                               const SafetensorsMetadata& metadata = {});
std::string safetensors_header_for(const std::vector<StoredTensor>& tensors,
                                   const SafetensorsMetadata& metadata = {});

/// The size of one value. Throws for an unknown type.
int64_t element_bytes(const std::string& dtype);

/// Reads a safetensors file. Every size and offset is checked when it is opened.
class SafetensorsReader {
 public:
  static constexpr int64_t kMaxHeaderBytes = int64_t{16} << 20U;

  struct Entry {
    /// As the file names it, such as "F32".
    std::string dtype;
    Shape shape;
    Range bytes;
  };

  SafetensorsReader(FileSystem& files, const Path& path);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const SafetensorsMetadata& metadata() const { return metadata_; }

  /// From an offset within the tensor.
  void read_bytes(const std::string& name, int64_t offset, std::span<std::byte> into) const {
    file_->read(entries_.at(name).bytes.begin + offset, into);
  }

  /// Reads from element `first` on. F16, BF16 and F64 are converted.
  void read_floats(const std::string& name, int64_t first, std::span<float> into) const;
  /// Fills a tensor of that entry's shape, converting from any type of number.
  void read(const std::string& name, const TensorRef& into) const;

 private:
  void read_header();

  Path path_;
  std::unique_ptr<ReadableFile> file_;
  std::map<std::string, Entry> entries_;
  SafetensorsMetadata metadata_;
};

}  // namespace stint
