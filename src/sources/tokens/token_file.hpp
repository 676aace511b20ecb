#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/json.hpp"
#include "data/data_config.hpp"
#include "io/file_system.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {

/// Where and how a file stores its tokens. The data's identity keeps it.
struct TokenLayout {
  /// "raw", "llm.c", "NPY" or "HDF5".
  std::string format;
  int64_t tokens = 0;
  /// NumPy's name, or for HDF5 the dataset's name.
  std::string type;
  /// In bytes, outside HDF5.
  int64_t start = 0;
  int64_t width = 0;
  bool is_big_endian = false;

  Json to_json() const;
  static TokenLayout from_json(const Json& fields);
};

/// Reads the file's header. `dataset` is for HDF5, and may be empty if only one fits. Throws
/// InputError for a file that holds no tokens, or whose type neither it nor `token_type` tells.
TokenLayout find_token_layout(const Path& path, const std::string& token_type,
                              const std::string& dataset);

/// One open file. Any number of threads may read at once.
class TokenFile {
 public:
  TokenFile(const Path& path, TokenLayout layout);

  void read(int64_t first, std::span<int64_t> into) const;

 private:
  TokenLayout layout_;
  std::unique_ptr<ReadableFile> bytes_;
  std::unique_ptr<Hdf5Array> array_;
};

}  // namespace stint
