#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "stint/base/named.hpp"
#include "stint/data/source.hpp"

namespace stint {

struct SourceRequest {
  /// What follows the colon.
  std::string text;
  TargetKind kind;
  std::optional<int64_t> classes;
};

/// The sources that a program has registered.
Named<std::function<std::shared_ptr<const Source>(const SourceRequest&)>>& program_sources();

/// Whether a data path is `NAME:TEXT` for one of them.
bool names_program_source(const std::string& path);

}  // namespace stint
