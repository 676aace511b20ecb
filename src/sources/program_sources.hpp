#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/named.hpp"
#include "data/data_config.hpp"
#include "data/source.hpp"
#include "sources/common/format.hpp"

namespace stint {

struct SourceRequest {
  /// What follows the colon.
  std::string text;
  const DataRequest& run;
};

/// The sources that a program has registered.
Named<std::function<std::shared_ptr<Source>(const SourceRequest&)>>& program_sources();

/// Whether a data path is `NAME:TEXT` for one of them.
bool names_program_source(const std::string& path);

std::shared_ptr<Source> open_program_source(const std::string& path, const DataRequest& run);

/// Vectors of 784 standard normal values with random labels. A row is computed from its number and
/// `stream` when it is read, so every rank sees the same data and any size takes no memory.
DataSide synthetic_side(int64_t rows, int stream, const DataRequest& run);

}  // namespace stint
