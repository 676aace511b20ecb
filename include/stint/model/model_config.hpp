#pragma once

#include <string>
#include <vector>

#include "stint/base/json.hpp"
#include "stint/data/source.hpp"

/// What can be asked about models and losses without including libtorch.
namespace stint {

struct ModelConfig {
  std::string name = "mlp";
  /// A JSON object, whose scalars may be text, as they come from YAML.
  std::string options = "{}";
};

std::vector<std::string> model_names();
/// Checks the options, and returns them typed and with the defaults filled in. Throws InputError.
std::string resolve_model_options(const ModelConfig& config);

std::vector<std::string> loss_names();
TargetKind target_kind_of(const std::string& loss);

}  // namespace stint
