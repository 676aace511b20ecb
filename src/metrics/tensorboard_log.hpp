#pragma once

#include <memory>
#include <string>

#include "base/json.hpp"
#include "io/file_system.hpp"

namespace stint {

/// Mirrors `metrics.jsonl` for TensorBoard. Each launch writes all of it to a new file, and empties
/// the earlier ones, so no loader can see a step that a resume has dropped. A failure costs only a
/// warning, since the next launch makes up for it.
class TensorBoardLog {
 public:
  /// An empty `log_dir` means the run's own folder.
  /// `keeps_earlier` spares their files for good, for a run that has lost its `metrics.jsonl`.
  TensorBoardLog(FileSystem& files, const Path& run_directory, const Path& log_dir,
                 bool keeps_earlier);

  void add(const Json& record);

 private:
  void replace_file(FileSystem& files, const Path& folder, const std::string& ending,
                    const Path& metrics);
  void give_up(const std::exception& error);

  /// Null after a failure.
  std::unique_ptr<WritableFile> file_;
};

}  // namespace stint
