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
  /// A constant that is saved for PyTorch's sake, and never loaded. It need not be finite.
  bool fixed = false;

  static TensorRef of_floats(std::string name, Shape shape, std::span<float> values) {
    return {std::move(name), {DType::kFloat32, std::move(shape)}, std::as_writable_bytes(values)};
  }

  /// Only for a float32 tensor.
  std::span<float> floats() const {
    return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
  }
};

/// The start of a safetensors file. The tensors' bytes follow it, in order and with no gaps.
std::string safetensors_header(const std::vector<TensorRef>& tensors);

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

  /// Reads from element `first` on. F16, BF16 and F64 are converted.
  void read_floats(const std::string& name, int64_t first, std::span<float> into) const;
  /// Fills a tensor whose name, type and shape the file has.
  void read_exactly(const TensorRef& tensor) const;

 private:
  void read_header();

  Path path_;
  std::unique_ptr<ReadableFile> file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stint
