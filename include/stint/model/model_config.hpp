#pragma once

#include <string>
#include <vector>

#include "stint/base/json.hpp"
#include "stint/data/source.hpp"

/// What can be asked about models and losses without including libtorch.
namespace stint {

struct ModelConfig {
  /// A registered name, or a file.
  std::string name = "mlp";
  /// A second export of a file, for evaluation.
  std::string eval_file;
  /// A JSON object, whose scalars may be text, as they come from YAML.
  std::string options = "{}";
  /// Names or globs of modules or parameters. If `train_only` has any, all others are frozen.
  std::vector<std::string> freeze;
  std::vector<std::string> train_only;
  double bn_momentum = 0.1;
};

struct LossConfig {
  std::string name = "cross-entropy";
  double label_smoothing = 0;
  double huber_delta = 1;
  std::string target_transform = "none";
};

/// The loss that a model computes itself.
inline constexpr std::string_view kOwnLoss = "model";

inline bool is_model_file(const std::string& name) {
  return name.ends_with(".pt2") || name.ends_with(".pt");
}

std::vector<std::string> model_names();

/// Checks the options, and returns them typed and with the defaults filled in. Throws InputError.
std::string resolve_model_options(const ModelConfig& config);

std::vector<std::string> loss_names();
TargetKind target_kind_of(const LossConfig& loss);

/// The metrics that make sense with a loss. The first is reported by default.
std::vector<std::string> metrics_of(const LossConfig& loss);

}  // namespace stint
