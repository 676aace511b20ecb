#pragma once

#include <optional>

#include "app/infer/prediction_table.hpp"
#include "base/clock.hpp"
#include "checkpoint/directory_lock.hpp"
#include "sources/hdf5/row_file.hpp"

namespace stint {

/// A file of predictions while it grows, in the locked folder `OUTPUT.partial`.
class PredictionDraft {
 public:
  /// Takes up an earlier draft, or a finished file, that has the same `identity`. Throws InputError
  /// if `output` holds something else. With `table`, the finished file is CSV, which has no
  /// identity and is compared once it is made again.
  PredictionDraft(Path output, const std::string& identity, RowFileLayout layout,
                  std::optional<Scores> table, const std::function<void()>& poll);

  /// The rows that earlier launches saved.
  int64_t rows_done() const { return rows_done_; }
  /// `bytes` has these rows of each column in turn.
  void write(Range rows, Bytes bytes);
  /// Makes the first `rows` durable.
  void save(int64_t rows);
  /// With no `interval`, it spends about a hundredth of the time on saving.
  void save_if_due(int64_t rows, std::optional<double> interval);
  /// Moves the whole file into place, and removes the folder.
  void publish();

 private:
  /// Returns false if the output has these bytes already.
  bool make_table(const Path& path, Scores scores) const;
  [[noreturn]] void refuse_other_output() const;

  FileSystem& files_ = posix_file_system();
  Path output_;
  Path folder_;
  RowFileLayout layout_;
  std::optional<Scores> table_;
  std::optional<DirectoryLock> lock_;
  /// Nothing if the output is finished already.
  std::optional<RowFile> file_;
  int64_t rows_done_ = 0;
  Stopwatch since_save_;
  double save_seconds_ = 0;
};

}  // namespace stint
