#include "sources/program_sources.hpp"

namespace stint {

Named<std::function<std::shared_ptr<Source>(const SourceRequest&)>>& program_sources() {
  static Named<std::function<std::shared_ptr<Source>(const SourceRequest&)>> sources;
  return sources;
}

bool names_program_source(const std::string& path) {
  const size_t colon = path.find(':');
  return colon != std::string::npos && program_sources().find(path.substr(0, colon)) != nullptr;
}

std::shared_ptr<Source> open_program_source(const std::string& path, const DataRequest& run) {
  const size_t colon = path.find(':');
  return (*program_sources().find(path.substr(0, colon)))({path.substr(colon + 1), run});
}

}  // namespace stint
