#include "app/infer/prediction_draft.hpp"

#include <unistd.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "comm/world.hpp"

namespace stint {
namespace {

constexpr const char* kDraftFile = "draft.h5";
constexpr const char* kRowsDoneFile = "rows-done";

}  // namespace

PredictionDraft::PredictionDraft(Path output, const std::string& identity, RowFileLayout layout,
                                 std::optional<Scores> table, const std::function<void()>& poll)
    : output_(std::move(output)),
      folder_(output_.string() + ".partial"),
      layout_(std::move(layout)),
      table_(table) {
  if (!output_.has_filename() || is_folder(output_))
    throw InputError(fmt::format("-o needs a file, and {} is a folder", output_.string()));
  if (table_) check_fits_table(layout_);
  if (files_.exists(output_) && table_) {
    const auto file = files_.open(output_);
    std::string end(std::min<int64_t>(file->size(), 1 << 16), '\0');
    file->read(file->size() - std::ssize(end), std::as_writable_bytes(std::span(end)));
    if (!end.ends_with(last_cells_of(layout_))) refuse_other_output();
  } else if (files_.exists(output_)) {
    if (RowFile::identity_in(output_) != identity) refuse_other_output();
    rows_done_ = layout_.rows;
    return;
  }
  files_.make_directories(folder_);
  lock_.emplace(files_, folder_, fmt::format("process {} on {}", ::getpid(), host_name()),
                unix_time(), poll);
  const Path draft = folder_ / kDraftFile;
  if (RowFile::identity_in(draft) == identity) {
    rows_done_ = std::clamp<int64_t>(
        parse_integer(files_.read_note(folder_ / kRowsDoneFile)).value_or(0), 0, layout_.rows);
  } else {
    if (files_.exists(draft))
      log::warn("starting again: the weights, settings or data have changed");
    files_.remove(folder_ / kRowsDoneFile);
    files_.sync_directory(folder_);
    // A new file, so that a predecessor that wakes up writes only to its own.
    with_retries(
        [&] { RowFile::create(lock_->private_directory() / kDraftFile, identity, layout_); });
    files_.rename(lock_->private_directory() / kDraftFile, draft);
  }
  file_.emplace(draft, layout_.columns);
}

void PredictionDraft::write(Range rows, Bytes bytes) {
  if (file_) file_->write(rows, bytes);
}

void PredictionDraft::save(int64_t rows) {
  if (!file_ || !lock_) return;
  const Stopwatch stopwatch;
  file_->sync();
  const Path note = lock_->private_directory() / kRowsDoneFile;
  files_.write_text(note, std::to_string(rows));
  files_.rename(note, folder_ / kRowsDoneFile);
  save_seconds_ = stopwatch.seconds();
  since_save_.lap();
}

void PredictionDraft::save_if_due(int64_t rows, std::optional<double> interval) {
  if (since_save_.seconds() >= interval.value_or(std::clamp(100 * save_seconds_, 2.0, 600.0)))
    save(rows);
}

void PredictionDraft::refuse_other_output() const {
  throw InputError(
      output_.string() +
      " exists, and is not from these weights, settings and data: remove it, or choose another -o");
}

bool PredictionDraft::make_table(const Path& path, Scores scores) const {
  files_.write(path, [&](WritableFile& table) {
    write_table(folder_ / kDraftFile, layout_, scores, table);
  });
  return !files_.exists(output_) ||
         checksum_of(*files_.open(output_)) != checksum_of(*files_.open(path));
}

void PredictionDraft::publish() {
  if (file_ && lock_) {
    file_->sync();
    file_.reset();
    if (!files_.exists(lock_->private_directory()))
      throw RunDirectoryError("another job has taken over " + folder_.string());
    const Path whole = table_ ? lock_->private_directory() / "table.csv" : folder_ / kDraftFile;
    const bool is_new = !table_ || make_table(whole, *table_);
    if (is_new && files_.exists(output_)) {
      throw InputError(output_.string() +
                       " has appeared meanwhile, or is from other settings or data: move it away, "
                       "and run the same command again");
    }
    if (is_new) files_.rename(whole, output_);
    files_.sync_directory(output_.parent_path());
    lock_.reset();
  }
  // This also cleans up after a launch that was killed just after the rename.
  for (const char* name : {kRowsDoneFile, kDraftFile, ".lock"}) files_.remove_tree(folder_ / name);
  ::rmdir(folder_.c_str());
}

}  // namespace stint
