#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stint/comm/world.hpp"
#include "stint/data/source.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

/// The data path that names generated data instead of files.
inline constexpr std::string_view kSyntheticPath = "synthetic";

struct DataConfig {
  std::string path;
  std::string val_path;
  std::optional<double> val_fraction;
  int64_t split_seed = 42;
  std::string split_by = "sample";
  std::string sample_axis = "auto";
  std::string input;
  std::string target;
  std::string val_input;
  std::string val_target;
  std::string labels;
  std::string val_labels;
  /// As `transforms_text` gives them. If `val_transforms` is empty, it follows from `transforms`.
  std::string transforms;
  std::string val_transforms;
  /// "auto", "first", "last" or "none".
  std::string channels = "auto";
  std::optional<int64_t> num_samples;
  std::optional<int64_t> num_classes;
  int64_t memory_budget = int64_t{4} << 30U;

  /// Whether `input` and `target` are guessed anew if a file lacks them.
  bool names_are_hints = false;

  bool operator==(const DataConfig&) const = default;
};

/// A run's training and validation data.
struct RunData {
  Dataset train;
  /// Empty if the run does not validate.
  Dataset validation;
  /// Of the training rows after their transforms, with `classes` counted over both sides.
  SourceInfo info;
  /// What was asked for, with everything that was guessed or left to a default filled in.
  DataConfig resolved;
  /// JSON that recognises the data wherever it is stored, and holds its index and how it is read.
  std::string identity;
  /// Why a shuffle of this data will be a poor one, if it will.
  std::optional<std::string> shuffle_warning;
  /// For the log: what the transforms do to each side.
  std::vector<std::string> notes;
  /// Whether the validation rows are images.
  bool has_images = false;
  /// Whether the training rows' first input is divided by 255, by transforms or for the model.
  bool byte_inputs = false;
};

struct DataRequest {
  DataConfig config;
  TargetKind kind = TargetKind::kClass;
  int64_t lanes = 1;
  /// The identity that the run's checkpoint holds.
  std::string earlier_identity = "{}";
  /// Where listings of archives are kept between launches. Empty for nowhere.
  Path index_folder = {};

  /// If so, all rows are for validation, and `earlier_identity` only tells how its run read its
  /// own.
  bool validates_all = false;
  /// If so, transformed images stay bytes where they can. See `SourceInfo::device_norms`.
  bool for_gpu = false;

  bool operator==(const DataRequest&) const = default;
};

/// Collective. `poll` is called between reads, and may throw to end the loading.
RunData load_run_data(const World& world, const DataRequest& request,
                      const std::function<void()>& poll);

}  // namespace stint
