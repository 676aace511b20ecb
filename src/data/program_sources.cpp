#include "stint/data/program_sources.hpp"

namespace stint {

Named<std::function<std::shared_ptr<const Source>(const SourceRequest&)>>& program_sources() {
  static Named<std::function<std::shared_ptr<const Source>(const SourceRequest&)>> sources;
  return sources;
}

bool names_program_source(const std::string& path) {
  const size_t colon = path.find(':');
  return colon != std::string::npos && program_sources().find(path.substr(0, colon)) != nullptr;
}

}  // namespace stint
