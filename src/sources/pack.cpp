#include "sources/pack.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <utility>

#include "base/keyed_random.hpp"
#include "base/range.hpp"
#include "data/permutation.hpp"
#include "io/spill_file.hpp"
#include "sources/hdf5/hdf5_writer.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Moves the rows that are there together.
void close_gaps(std::string& rows, int64_t row_bytes, const std::vector<bool>& there) {
  size_t kept = 0;
  for (size_t row = 0; row < there.size(); ++row) {
    if (there[row]) std::memmove(&rows[kept++ * row_bytes], &rows[row * row_bytes], row_bytes);
  }
  rows.resize(kept * row_bytes);
}

/// Shuffles in two passes: it deals each row to the file of the shard that it belongs in, and then
/// puts each shard in order.
class Packer {
 public:
  Packer(const PackSource& source, const PackConfig& config, const PackProgress& progress)
      : source_(source),
        config_(config),
        progress_(progress),
        input_bytes_(source.input.bytes()),
        target_bytes_(source.target.bytes()),
        shard_rows_(std::max<int64_t>(1, config.shard_bytes / (input_bytes_ + target_bytes_))),
        order_(source.rows, make_key(Purpose::kPack, config.seed)),
        waiting_(divide_up(source.rows, shard_rows_)),
        dealt_(waiting_.size()),
        draft_(config.output.parent_path() /
               fmt::format(".{}.packing-{}", config.output.filename().string(), ::getpid())) {}
  ~Packer() {
    failure_of([&] { files_.remove_tree(draft_); });
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;

  Packed run() {
    files_.make_directories(draft_);
    while (spills_.size() < waiting_.size())
      spills_.emplace_back(draft_ / fmt::format("{}.rows", spills_.size()));
    source_.read([&](int64_t first, Bytes inputs, Bytes targets) { deal(first, inputs, targets); });
    flush();
    for (int64_t shard = 0; shard < std::ssize(waiting_); ++shard) {
      if (dealt_[shard] > 0) write_shard(shard);
      report(source_.rows + std::min(source_.rows, (shard + 1) * shard_rows_));
    }
    std::string names;
    for (const std::string& name : source_.class_names) names += name + '\n';
    if (!names.empty()) files_.write_text(draft_ / "classes.txt", names);
    files_.sync_directory(draft_);
    files_.remove(config_.output);
    files_.rename(draft_, config_.output);
    files_.sync_directory(config_.output.parent_path());
    return packed_;
  }

 private:
  /// Each row counts once in each pass.
  void report(int64_t done) const {
    progress_(static_cast<double>(done) / static_cast<double>(2 * source_.rows));
  }

  void deal(int64_t first_row, Bytes inputs, Bytes targets) {
    constexpr int64_t kMostWaitingBytes = int64_t{64} << 20U;
    const int64_t rows = std::ssize(inputs) / input_bytes_;
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t place = config_.shuffle ? order_(first_row + i) : first_row + i;
      ++dealt_[place / shard_rows_];
      waiting_[place / shard_rows_]
          .append(reinterpret_cast<const char*>(&place), sizeof place)
          .append(reinterpret_cast<const char*>(&inputs[i * input_bytes_]), input_bytes_)
          .append(reinterpret_cast<const char*>(&targets[i * target_bytes_]), target_bytes_);
    }
    waiting_bytes_ += std::ssize(inputs) + std::ssize(targets);
    if (waiting_bytes_ > kMostWaitingBytes) flush();
    report(first_row + rows);
  }

  void flush() {
    for (int64_t shard = 0; shard < std::ssize(waiting_); ++shard) {
      if (!waiting_[shard].empty())
        spills_[shard].add(bytes_of(std::exchange(waiting_[shard], {})));
    }
    waiting_bytes_ = 0;
  }

  void write_shard(int64_t shard) {
    const int64_t places = std::min(shard_rows_, source_.rows - (shard * shard_rows_));
    std::string inputs(places * input_bytes_, '\0');
    std::string targets(places * target_bytes_, '\0');
    std::vector<bool> there(places);
    const size_t record_bytes = sizeof(int64_t) + input_bytes_ + target_bytes_;
    spills_[shard].take(record_bytes, [&](std::string_view record) {
      uint64_t place = 0;
      record.copy(reinterpret_cast<char*>(&place), sizeof place);
      place = place % shard_rows_ % places;
      record.copy(&inputs[place * input_bytes_], input_bytes_, sizeof place);
      record.copy(&targets[place * target_bytes_], target_bytes_, sizeof place + input_bytes_);
      there[place] = true;
    });
    close_gaps(inputs, input_bytes_, there);
    close_gaps(targets, target_bytes_, there);
    write_hdf5(draft_ / fmt::format("shard-{:05}.h5", packed_.shards++),
               {{"inputs", source_.input, bytes_of(inputs)},
                {"targets", source_.target, bytes_of(targets), source_.may_lack_targets}});
    packed_.rows += dealt_[shard];
  }

  FileSystem& files_ = posix_file_system();
  const PackSource& source_;
  const PackConfig& config_;
  const PackProgress& progress_;
  int64_t input_bytes_;
  int64_t target_bytes_;
  int64_t shard_rows_;
  Permutation order_;
  /// For each shard, records of a place, an input and a target that are still to be written.
  std::vector<std::string> waiting_;
  int64_t waiting_bytes_ = 0;
  std::deque<SpillFile> spills_;
  /// For each shard, its rows so far.
  std::vector<int64_t> dealt_;
  Packed packed_;
  Path draft_;
};

}  // namespace

Packed pack(const PackSource& source, const PackConfig& config, const PackProgress& progress) {
  return Packer(source, config, progress).run();
}

}  // namespace stint
