#pragma once

#include <c10/core/Storage.h>
#include <caffe2/serialize/inline_container.h>

#include <string>

#include "io/file_system.hpp"

namespace stint {

/// The zip file that PyTorch saves things in. Names count from its one top folder.
class Archive {
 public:
  /// Throws InputError, with the cure, unless it holds what its extension says.
  explicit Archive(const Path& path);

  std::vector<std::string> names() { return reader_->getAllRecords(); }
  bool has(const std::string& name) { return reader_->hasRecord(name); }
  std::string text(const std::string& name);
  c10::Storage storage(const std::string& name);

 private:
  std::unique_ptr<caffe2::serialize::PyTorchStreamReader> reader_;
};

inline constexpr const char* kGraphRecord = "models/model.json";

}  // namespace stint
