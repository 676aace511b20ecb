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
  /// Why a shuffle of this data will be a poor one, if it will.
  std::optional<std::string> shuffle_warning;
  /// For the log: what the transforms do to each side.
  std::vector<std::string> notes;
  /// Whether the training rows' first input is divided by 255, by transforms or for the model.
  bool byte_inputs = false;
};

/// Collective. `poll` is called between reads, and may throw to end the loading.
RunData load_run_data(const World& world, const DataRequest& request,
                      const std::function<void()>& poll);

/// Puts the transforms between the stored rows and the model, and checks that training and
/// validation then agree in shape. Sets `data.schema`'s shapes and adds to `data.notes`.
void prepare_samples(RunData& data, bool for_gpu);

}  // namespace stint
