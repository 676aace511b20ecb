#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "io/descriptor.hpp"
#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

struct RowColumn {
  std::string name;
  TensorSpec row;
};

struct RowFileLayout {
  int64_t rows = 0;
  std::vector<RowColumn> columns;
  /// Datasets of strings, by name.
  std::map<std::string, std::vector<std::string>> texts = {};
  /// Unless it is empty, the dataset `rows`.
  std::vector<int64_t> source_rows = {};
  /// Attributes of the file: where the weights are from, and any step that they were saved at.
  std::string run = {};
  std::optional<int64_t> step = std::nullopt;
};

/// An HDF5 file whose datasets are laid out at once and filled later. The rows are written past the
/// library, so no kill can leave the file's structure half changed.
class RowFile {
 public:
  /// `identity` becomes the attribute `stint`.
  static void create(const Path& path, const std::string& identity, const RowFileLayout& layout);
  /// Empty if the file is missing, or is not one of these.
  static std::string identity_in(const Path& path);

  RowFile(Path path, const std::vector<RowColumn>& columns);

  /// `bytes` has these rows of each column in turn.
  void write(Range rows, Bytes bytes) const;
  void sync() const;

 private:
  struct Place {
    int64_t offset;
    int64_t row_bytes;
  };

  Path path_;
  std::vector<Place> places_;
  Descriptor file_;
};

}  // namespace stint
