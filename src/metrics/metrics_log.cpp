#include "metrics/metrics_log.hpp"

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

}  // namespace

void for_each_record(const ReadableFile& file,
                     const std::function<void(const Json&, std::string_view)>& visit) {
  std::string line;
  for_each_piece(file, [&](Bytes piece) {
    for (const std::byte byte : piece) {
      if (line.size() < kLongestLine) line += static_cast<char>(byte);
      if (byte != std::byte{'\n'}) continue;
      if (const Json record = record_or_null(line); record.is_object() && line.ends_with('\n')) {
        visit(record, line);
      }
      line.clear();
    }
  });
}

void MetricsLog::open(FileSystem& files, const Path& run_directory, const Path& private_directory,
                      bool keep_provisional) {
  const int64_t first_dropped = next_sequence_ + (keep_provisional ? 1 : 0);
  files_ = &files;
  path_ = run_directory / kMetricsFile;
  draft_path_ = private_directory / kMetricsFile;
  replace([&](WritableFile& copy) {
    if (!files.exists(path_)) return;
    std::string kept;
    const auto flush = [&] {
      copy.append(bytes_of(kept));
      synced_bytes_ += std::ssize(kept);
      kept.clear();
    };
    for_each_record(*files.open(path_), [&](const Json& record, std::string_view line) {
      if (!record.contains("seq") || record["seq"] < first_dropped) kept += line;
      if (kept.size() >= kBytesPerWrite) flush();
    });
    flush();
  });
}

void MetricsLog::replace(const std::function<void(WritableFile&)>& fill) {
  std::shared_ptr<WritableFile> file = files_->create(draft_path_);
  fill(*file);
  file->sync();
  files_->rename(draft_path_, path_);
  files_->sync_directory(path_.parent_path());
  file_ = std::move(file);
}

void MetricsLog::mirror_to_tensorboard(const Path& log_dir) {
  tensorboard_.emplace(*files_, path_.parent_path(), log_dir);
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
  if (files_ == nullptr) return;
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
