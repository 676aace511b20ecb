#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device/update_kernels.hpp"

namespace stint {

struct OptimizerConfig {
  std::string name = "adam";
  /// These two have another default for each optimizer.
  std::optional<double> weight_decay = std::nullopt;
  std::optional<double> eps = std::nullopt;
  /// Spares the parameters that have one axis: biases, and the scales of norms.
  bool no_bias_decay = false;
  double momentum = 0;
  std::array<double, 2> betas{0.9, 0.999};
  std::optional<double> clip_grad_norm = std::nullopt;
};

/// Settings that differ between parameters, and from step to step.
struct ParameterGroups {
  struct Group {
    OptimizerConfig config;
    double lr;
  };

  std::vector<Group> groups;
  /// For each parameter of the layout. One with -1 is left alone.
  std::vector<int> group_of;
};

OptimizerConfig with_defaults(OptimizerConfig config);

std::vector<std::string> optimizer_names();

/// PyTorch's names for the state that the optimizer keeps per element.
std::vector<std::string> slot_names(const OptimizerConfig& config);

/// The constants that make one update of one parameter equal to `torch.optim`'s. `updates` counts
/// this one too.
kernels::TensorStep tensor_step(const OptimizerConfig& config, double lr, int64_t updates,
                                double weight_decay);

}  // namespace stint
