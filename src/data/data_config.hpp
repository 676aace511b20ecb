#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/schema.hpp"
#include "io/file_system.hpp"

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
  std::string target_path;
  std::string val_target_path;
  std::string labels;
  std::string val_labels;
  /// "auto", "natural" or "sorted".
  std::string label_order = "auto";
  std::vector<std::string> class_names;
  std::optional<bool> raw_values;
  std::optional<double> fill;
  /// If set, the files hold tokens, and a sample is so many of them.
  std::optional<int64_t> window;
  /// "auto", or NumPy's name of an integer type.
  std::string token_type = "auto";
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
  /// If so, transformed images stay bytes where they can. See `Schema::device_norms`.
  bool for_gpu = false;
  std::optional<int64_t> ignore_label = std::nullopt;
  /// Whether the loss takes targets from 0 to 1.
  bool has_unit_targets = false;
  bool shuffles = true;

  bool operator==(const DataRequest&) const = default;
};

}  // namespace stint
