#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "run/config_builder.hpp"

namespace stint {

/// The settings on a command line, kept apart so that a sweep's can go between them.
struct TrainFlags {
  std::vector<Path> config_files;
  std::vector<std::pair<const Option*, std::string>> flags;
  /// The words after SCRIPT.py, whose own path is among the flags.
  std::vector<std::string> script_arguments = {};

  void add_flags_to(ConfigBuilder& builder) const;

  /// Applies the files, and then the flags, over what `builder` already holds.
  TrainConfig build(ConfigBuilder builder = {}) const;
};

/// A sweep file: `base`, and a `grid` or a list of `runs` that override it. Every method throws
/// InputError.
class Sweep {
 public:
  static constexpr size_t kMostRuns = 10'000;

  /// `flags` go over the base and apply to every run.
  Sweep(const Path& file, TrainFlags flags);

  size_t size() const { return runs_.size(); }
  /// Its run directory is its folder under the `run-dir` that the base or the flags give.
  TrainConfig config(size_t run) const;

 private:
  struct Run {
    Json overrides;
    /// A folder name from the overrides alone, so no edit of the file gives it to another run.
    std::string name;
  };

  void add_run(const Json& overrides);

  Path file_;
  TrainFlags flags_;
  ConfigBuilder base_;
  std::vector<Run> runs_;
};

}  // namespace stint
