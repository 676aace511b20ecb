#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stint/base/json.hpp"
#include "stint/comm/world.hpp"
#include "stint/data/source.hpp"

namespace stint {

/// The data path that names generated data instead of files.
inline constexpr std::string_view kSyntheticPath = "synthetic";
inline constexpr int64_t kMostClasses = 10'000'000;

struct DataConfig {
  std::string path;
  std::string val_path;
  std::optional<double> val_fraction;
  int64_t split_seed = 42;
  std::string input;
  std::string target;
  std::string val_input;
  std::string val_target;
  std::optional<int64_t> num_samples;
  std::optional<int64_t> num_classes;
  int64_t memory_budget = int64_t{4} << 30U;

  bool operator==(const DataConfig&) const = default;
};

/// A run's training and validation data.
struct RunData {
  Dataset train;
  /// Empty if the run does not validate.
  Dataset validation;
  /// Of the training rows, with `classes` counted over both sides.
  SourceInfo info;
  /// What was asked for, with everything that was guessed or left to a default filled in.
  DataConfig resolved;
  /// JSON that recognises the data wherever it is stored: see `data_difference`.
  std::string identity;
};

/// Collective. `poll` is called between reads, and may throw to end the loading.
RunData load_run_data(const World& world, const DataConfig& config, TargetKind kind,
                      const std::function<void()>& poll);

/// Says how two identities differ. Nothing if they are equal.
std::optional<std::string> data_difference(const Json& before, const Json& now);

}  // namespace stint
