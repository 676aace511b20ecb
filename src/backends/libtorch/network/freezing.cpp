#include <fmt/format.h>

#include <map>

#include "backends/libtorch/network/kinds.hpp"
#include "base/name_patterns.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

void check_patterns(const char* flag, const std::vector<std::string>& patterns,
                    const std::vector<std::string>& names) {
  for (const std::string& pattern : patterns) {
    const auto fits = [&](const std::string& name) { return names_tensor(pattern, name); };
    if (std::ranges::any_of(names, fits)) continue;
    std::vector<std::string> modules;
    for (const std::string& name : names) {
      for (std::string part = name; !part.empty(); part = module_of(part)) modules.push_back(part);
    }
    throw InputError(fmt::format("{}: the model has no '{}'. Did you mean '{}'?", flag, pattern,
                                 nearest_name(pattern, modules)));
  }
}

}  // namespace

std::string module_of(const std::string& tensor) {
  const size_t dot = tensor.rfind('.');
  return dot == std::string::npos ? "" : tensor.substr(0, dot);
}

std::set<std::string> freeze_parameters(const std::vector<NetworkTensor>& tensors,
                                        const ModelConfig& config, Trial& findings) {
  std::vector<std::string> names;
  // A tied parameter is named by any of its names.
  std::set<const void*> frozen;
  std::set<const void*> chosen;
  for (const NetworkTensor& item : tensors) {
    names.push_back(item.name);
    if (names_tensor(config.freeze, item.name)) frozen.insert(item.tensor.unsafeGetTensorImpl());
    if (config.train_only.empty() || names_tensor(config.train_only, item.name))
      chosen.insert(item.tensor.unsafeGetTensorImpl());
  }
  check_patterns("--freeze", config.freeze, names);
  check_patterns("--train-only", config.train_only, names);

  std::map<std::string, bool> all_frozen;
  for (const NetworkTensor& item : tensors) {
    if (item.role != NetworkTensor::Role::kParameter) continue;
    const void* identity = item.tensor.unsafeGetTensorImpl();
    const bool stays = frozen.contains(identity) || !chosen.contains(identity);
    if (stays) item.tensor.requires_grad_(false);
    all_frozen.emplace(module_of(item.name), true).first->second &= stays;
  }
  const auto holds_trained = [&](const std::string& module) {
    return std::ranges::any_of(tensors, [&](const NetworkTensor& item) {
      return item.tensor.requires_grad() && item.name.starts_with(module + ".");
    });
  };
  std::set<std::string> modules;
  for (const NetworkTensor& item : tensors) {
    const std::string module = module_of(item.name);
    if (item.role == NetworkTensor::Role::kParameter || module.empty()) continue;
    const void* identity = item.tensor.unsafeGetTensorImpl();
    const auto parameters_stay = all_frozen.find(module);
    if (parameters_stay != all_frozen.end()) {
      if (parameters_stay->second) modules.insert(module);
    } else if ((frozen.contains(identity) || !chosen.contains(identity)) &&
               !holds_trained(module)) {
      modules.insert(module);
      if (item.name.ends_with("running_mean"))
        findings.upgrades.push_back("the statistics of `" + module + "` are frozen");
    }
  }
  return modules;
}

}  // namespace stint
