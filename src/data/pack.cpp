#include "stint/data/pack.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "hdf5_writer.hpp"
#include "stint/base/keyed_random.hpp"
#include "stint/data/column.hpp"
#include "stint/data/permutation.hpp"

namespace stint {
namespace {

Classes classes_of(const ShardIndex& index) {
  return {std::ssize(index.class_names), {index.class_names.begin(), index.class_names.end()}};
}

/// Shuffles in two passes: it deals each row to the file of the shard that it belongs in, and then
/// puts each shard in order.
class Packer {
 public:
  Packer(const std::shared_ptr<const ShardIndex>& index, const PackConfig& config,
         const PackProgress& progress)
      : index_(*index),
        config_(config),
        progress_(progress),
        input_{index->input.dtype, index->input.row_shape()},
        target_{index->target.dtype, index->target.row_shape()},
        inputs_(index, Column::Side::kInput, input_),
        targets_(index, Column::Side::kTarget, target_, classes_of(*index)),
        shard_rows_(std::max<int64_t>(1, config.shard_bytes / (input_.bytes() + target_.bytes()))),
        waiting_(divide_up(index->rows(), shard_rows_)),
        draft_(config.output.parent_path() /
               fmt::format(".{}.packing-{}", config.output.filename().string(), ::getpid())) {}

  ~Packer() {
    failure_of([&] { files_.remove_tree(draft_); });
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;

  int64_t run() {
    files_.make_directories(draft_);
    for (const Shard& shard : index_.shards) deal_rows(shard);
    flush();
    for (int64_t shard = 0; shard < std::ssize(waiting_); ++shard) write_shard(shard);
    std::string names;
    for (const std::string& name : index_.class_names) names += name + '\n';
    if (!names.empty()) files_.write_text(draft_ / "classes.txt", names);
    files_.sync_directory(draft_);
    files_.rename(draft_, config_.output);
    files_.sync_directory(config_.output.parent_path());
    return std::ssize(waiting_);
  }

 private:
  Path rows_file(int64_t shard) const { return draft_ / fmt::format("{}.rows", shard); }
  void report(int64_t rows) {
    done_ += rows;
    progress_(static_cast<double>(done_) / static_cast<double>(2 * index_.rows()));
  }

  void deal_rows(const Shard& shard) {
    constexpr int64_t kMostWaitingBytes = int64_t{64} << 20U;
    const Permutation order(index_.rows(), make_key(Purpose::kPack, config_.seed));
    const int64_t input_bytes = input_.bytes();
    const int64_t target_bytes = target_.bytes();
    for (const Range piece :
         reading_pieces(shard.rows.size(), shard.input_chunk_rows, input_bytes + target_bytes)) {
      std::string inputs(piece.size() * input_bytes, '\0');
      std::string targets(piece.size() * target_bytes, '\0');
      inputs_.read(shard, piece, std::as_writable_bytes(std::span(inputs)));
      targets_.read(shard, piece, std::as_writable_bytes(std::span(targets)));
      for (int64_t i = 0; i < piece.size(); ++i) {
        const int64_t row = shard.rows.begin + piece.begin + i;
        const int64_t place = config_.shuffle ? order(row) : row;
        waiting_[place / shard_rows_]
            .append(reinterpret_cast<const char*>(&place), sizeof place)
            .append(inputs, i * input_bytes, input_bytes)
            .append(targets, i * target_bytes, target_bytes);
      }
      waiting_bytes_ += std::ssize(inputs) + std::ssize(targets);
      if (waiting_bytes_ > kMostWaitingBytes) flush();
      report(piece.size());
    }
  }

  void flush() {
    for (int64_t shard = 0; shard < std::ssize(waiting_); ++shard) {
      if (waiting_[shard].empty()) continue;
      std::ofstream file(rows_file(shard), std::ios::binary | std::ios::app);
      if (!(file << std::exchange(waiting_[shard], std::string()) << std::flush)) {
        throw Error(fmt::format("cannot write {}: {}", rows_file(shard).string(),
                                std::generic_category().message(errno)));
      }
    }
    waiting_bytes_ = 0;
  }

  void write_shard(int64_t shard) {
    const int64_t rows = std::min(shard_rows_, index_.rows() - (shard * shard_rows_));
    std::string inputs(rows * input_.bytes(), '\0');
    std::string targets(rows * target_.bytes(), '\0');
    std::ifstream file(rows_file(shard), std::ios::binary);
    for (int64_t i = 0, place = 0; i < rows; ++i) {
      file.read(reinterpret_cast<char*>(&place), sizeof place);
      file.read(&inputs.at(place % shard_rows_ * input_.bytes()), input_.bytes());
      file.read(&targets.at(place % shard_rows_ * target_.bytes()), target_.bytes());
    }
    if (!file) throw Error("cannot read back " + rows_file(shard).string());
    files_.remove(rows_file(shard));
    write_hdf5(draft_ / fmt::format("shard-{:05}.h5", shard),
               {{"inputs", input_, bytes_of(inputs)}, {"targets", target_, bytes_of(targets)}});
    report(rows);
  }

  FileSystem& files_ = posix_file_system();
  const ShardIndex& index_;
  const PackConfig& config_;
  const PackProgress& progress_;
  TensorSpec input_;
  TensorSpec target_;
  Column inputs_;
  Column targets_;
  int64_t shard_rows_;
  /// For each shard, records of a place, an input and a target that are still to be written.
  std::vector<std::string> waiting_;
  int64_t waiting_bytes_ = 0;
  int64_t done_ = 0;
  Path draft_;
};

}  // namespace

int64_t pack(const std::shared_ptr<const ShardIndex>& index, const PackConfig& config,
             const PackProgress& progress) {
  return Packer(index, config, progress).run();
}

}  // namespace stint
