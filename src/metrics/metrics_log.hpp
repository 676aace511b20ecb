#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "base/stateful.hpp"
#include "io/file_system.hpp"
#include "metrics/tensorboard_log.hpp"

namespace stint {

inline constexpr const char* kMetricsFile = "metrics.jsonl";

/// Calls `visit` with each whole record of a metrics file, and its line. It skips torn lines,
/// and may skip the `step` records that lie before the byte `steps_from`.
void for_each_record(const ReadableFile& file,
                     const std::function<void(const Json&, std::string_view)>& visit,
                     int64_t steps_from = 0);
/// The same for those that end after the byte `from`.
void for_each_late_record(const ReadableFile& file, int64_t from,
                          const std::function<void(const Json&)>& visit);

/// The file is the user's to edit, so a field of another type counts as missing.
template <typename T>
T field_of(const Json& record, const char* name) {
  const auto found = record.find(name);
  if (found == record.end()) return {};
  const bool fits = std::is_arithmetic_v<T> ? found->is_number() : found->is_string();
  return fits ? found->get<T>() : T{};
}

/// Writes `metrics.jsonl`. Records of progress are numbered, and the checkpoint saves the next
/// number, so a resume can drop those that it is about to repeat. Records are dropped until `open`
/// is called, which only rank 0 does.
class MetricsLog final : public Stateful {
 public:
  /// Replaces the file with a copy that lacks the later records. A predecessor that still has the
  /// old file open can then do no harm. Call `restore` first. A launch that will not train keeps
  /// the provisional record.
  void open(FileSystem& files, const Path& run_directory, const Path& private_directory,
            bool keep_provisional = false);

  /// Also writes the records for TensorBoard. Call `open` first.
  void mirror_to_tensorboard(const Path& log_dir);

  /// A record that stays whatever happens later, such as `start`. Writing never throws: a failure
  /// shows in the next `sync`.
  void add_event(const Json& record);
  /// A record that a resume from an earlier checkpoint drops.
  void add_progress(Json record);
  /// A record that any later launch drops, if it goes on training.
  void add_provisional(Json record);

  /// Makes all records durable, writing again those that failed. May run on another thread.
  void sync();

  Json save() const override;
  void restore(const Json& state) override;

 private:
  /// Writes a new file through `fill`, and puts it in place.
  void replace(const std::function<void(WritableFile&)>& fill);
  void rewrite_after_failure();
  void sync_once();

  FileSystem* files_ = nullptr;
  Path path_;
  Path draft_path_;
  int64_t next_sequence_ = 0;
  bool has_lost_history_ = false;
  std::optional<TensorBoardLog> tensorboard_;

  std::mutex mutex_;
  /// Null after a failure.
  std::shared_ptr<WritableFile> file_;
  int64_t synced_bytes_ = 0;
  std::string unsynced_;
};

}  // namespace stint
