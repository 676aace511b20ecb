#pragma once

#include <functional>
#include <optional>
#include <string>

#include "comm/world.hpp"
#include "data/data_config.hpp"
#include "data/source.hpp"
#include "io/file_system.hpp"

namespace stint {

/// A run's training and validation data.
struct RunData {
  Dataset train;
  /// Empty if the run does not validate.
  Dataset validation;
  /// Of the training rows after their transforms, with `classes` counted over both sides.
  Schema schema;
  /// What was asked for, with everything that was guessed or left to a default filled in.
  DataConfig resolved;
  /// JSON that recognises the data wherever it is stored, and holds its index and how it is read.
  std::string identity;
  /// What the classes stand for, if the data or the run names them.
  std::vector<std::string> class_names;
  /// For the log: what was guessed, and what the transforms do to each side.
  std::vector<std::string> notes;
  /// Where a run that began under a release is read otherwise than a new run, or than it was.
  std::vector<std::string> upgrades;
};

/// Collective. `poll` is called between reads, and may throw to end the loading.
RunData load_run_data(const World& world, const DataRequest& request,
                      const std::function<void()>& poll);

}  // namespace stint
