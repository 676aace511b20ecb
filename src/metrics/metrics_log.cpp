#include "metrics/metrics_log.hpp"

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kLongestLine = size_t{1} << 20U;
constexpr size_t kBytesPerWrite = size_t{1} << 18U;

Json record_or_null(std::string_view line) {
  try {
    return parse_json(line);
  } catch (const Error&) {
    return nullptr;
  }
}

/// Those that end in a newline.
void for_each_line(const ReadableFile& file, const std::function<void(std::string_view)>& visit) {
  std::string begun;
  for_each_piece(file, [&](Bytes piece) {
    std::string_view text(reinterpret_cast<const char*>(piece.data()), piece.size());
    for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      const std::string_view line = text.substr(0, end + 1);
      if (begun.size() + line.size() <= kLongestLine) visit(begun.empty() ? line : begun += line);
      begun.clear();
      text.remove_prefix(end + 1);
    }
    if (begun.size() <= kLongestLine) begun += text;
  });
}

/// The number of a whole `step` record as Stint writes it. Nearly all of a long file is such.
std::optional<int64_t> sequence_of_step(std::string_view line) {
  constexpr std::string_view kLabel = ",\"seq\":";
  const size_t label = line.rfind(',');
  if (!line.starts_with(R"({"event":"step",)") || !line.ends_with("}\n") ||
      !line.substr(label).starts_with(kLabel) || line.find('\0') != std::string_view::npos ||
      line.find('{', 1) != std::string_view::npos)
    return std::nullopt;
  line.remove_suffix(2);
  return parse_integer(line.substr(label + kLabel.size()));
}

}  // namespace

void for_each_record(const ReadableFile& file,
                     const std::function<void(const Json&, std::string_view)>& visit,
                     int64_t steps_from) {
  for_each_line(file, [&](std::string_view line) {
    steps_from -= std::ssize(line);
    if (steps_from > 0 && sequence_of_step(line)) return;
    if (const Json record = record_or_null(line); record.is_object()) visit(record, line);
  });
}

void for_each_late_record(const ReadableFile& file, int64_t from,
                          const std::function<void(const Json&)>& visit) {
  for_each_line(file, [&](std::string_view line) {
    from -= std::ssize(line);
    if (const Json record = from < 0 ? record_or_null(line) : Json(); record.is_object())
      visit(record);
  });
}

void MetricsLog::open(FileSystem& files, const Path& run_directory, const Path& private_directory,
                      bool keep_provisional) {
  const int64_t first_dropped = next_sequence_ + (keep_provisional ? 1 : 0);
  files_ = &files;
  has_lost_history_ = next_sequence_ > 0 && !files.exists(run_directory / kMetricsFile);
  path_ = run_directory / kMetricsFile;
  draft_path_ = private_directory / kMetricsFile;
  replace([&](WritableFile& copy) {
    synced_bytes_ = 0;
    if (!files.exists(path_)) return;
    std::string kept;
    const auto flush = [&] {
      copy.append(bytes_of(kept));
      synced_bytes_ += std::ssize(kept);
      kept.clear();
    };
    const auto stays = [&](std::string_view line) {
      if (const auto number = sequence_of_step(line)) return *number < first_dropped;
      const Json record = record_or_null(line);
      return record.is_object() && (!record.contains("seq") || record["seq"] < first_dropped);
    };
    for_each_line(*files.open(path_), [&](std::string_view line) {
      if (stays(line)) kept += line;
      if (kept.size() >= kBytesPerWrite) flush();
    });
    flush();
  });
}

void MetricsLog::replace(const std::function<void(WritableFile&)>& fill) {
  files_->write(draft_path_, fill);
  files_->rename(draft_path_, path_);
  files_->sync_directory(path_.parent_path());
  std::shared_ptr<WritableFile> file = files_->extend(path_);
  // A successor removes this before it puts its own file in place.
  if (!files_->exists(draft_path_.parent_path())) throw Error("the run directory's lock is gone");
  file_ = std::move(file);
}

void MetricsLog::mirror_to_tensorboard(const Path& log_dir) {
  tensorboard_.emplace(*files_, path_.parent_path(), log_dir, has_lost_history_);
}

void MetricsLog::add_event(const Json& record) {
  if (files_ == nullptr) return;
  if (tensorboard_) tensorboard_->add(record);
  const std::string line = json_text(record) + '\n';
  const std::scoped_lock lock(mutex_);
  unsynced_ += line;
  try {
    if (file_) file_->append(bytes_of(line));
  } catch (const Error&) {
    file_ = nullptr;
  }
}

void MetricsLog::add_progress(Json record) {
  add_provisional(std::move(record));
  ++next_sequence_;
}

void MetricsLog::add_provisional(Json record) {
  record["seq"] = next_sequence_;
  add_event(record);
}

/// After a failed write or sync nobody knows what the file holds past its last good sync.
void MetricsLog::rewrite_after_failure() {
  replace([&](WritableFile& copy) {
    int64_t left = synced_bytes_;
    for_each_piece(*files_->open(path_), [&](Bytes piece) {
      const int64_t wanted = std::min(left, std::ssize(piece));
      copy.append(piece.first(wanted));
      left -= wanted;
    });
    copy.append(bytes_of(unsynced_));
  });
}

void MetricsLog::sync() {
  if (files_ != nullptr) with_retries([&] { sync_once(); });
}

void MetricsLog::sync_once() {
  std::unique_lock lock(mutex_);
  if (!file_) rewrite_after_failure();
  const std::shared_ptr<WritableFile> file = file_;
  const int64_t covered = std::ssize(unsynced_);
  lock.unlock();  // Training goes on logging meanwhile.
  try {
    file->sync();
  } catch (const Error&) {
    lock.lock();
    file_ = nullptr;
    throw;
  }
  lock.lock();
  synced_bytes_ += covered;
  unsynced_.erase(0, covered);
}

Json MetricsLog::save() const { return {{"next_seq", next_sequence_}}; }

void MetricsLog::restore(const Json& state) {
  next_sequence_ = count_from_json(state.at("next_seq"));
}

}  // namespace stint
