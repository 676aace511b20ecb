#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/range.hpp"
#include "device/update_kernels.hpp"

namespace stint {

/// How a flat buffer is cut into buckets, which travel one at a time, and each bucket into one
/// equal piece per rank, of whole blocks. A rank's pieces are its shard. So every bucket loads all
/// links alike.
class Sharding {
 public:
  /// By default a bucket has about 25 MB, or more where its pieces would be too small to send.
  Sharding(int64_t elements, int ranks, std::optional<int64_t> bucket_bytes = std::nullopt)
      : ranks_(ranks) {
    constexpr int64_t kBlockBytes = kernels::kBlock * sizeof(float);
    const int64_t bytes = bucket_bytes.value_or(std::max<int64_t>(25 << 20, int64_t{ranks} << 18));
    const int64_t blocks = std::max<int64_t>(1, divide_up(elements, kernels::kBlock * ranks));
    const int64_t most = ranks == 1 ? blocks : std::max<int64_t>(1, bytes / ranks / kBlockBytes);
    shard_size_ = blocks * kernels::kBlock;
    piece_size_ = divide_up(blocks, divide_up(blocks, most)) * kernels::kBlock;
  }

  int64_t shard_size() const { return shard_size_; }
  /// The buffer's length, with the padding that makes the shards equal.
  int64_t padded_size() const { return shard_size_ * ranks_; }

  int64_t buckets() const { return divide_up(shard_size_, piece_size_); }
  Range bucket(int64_t number) const {
    return {in_shard(number).begin * ranks_, in_shard(number).end * ranks_};
  }
  Range piece(int64_t number, int rank) const {
    const int64_t size = in_shard(number).size();
    const int64_t begin = bucket(number).begin + (rank * size);
    return {begin, begin + size};
  }
  /// Where a bucket's piece lies if a rank's pieces are laid end to end.
  Range in_shard(int64_t number) const {
    return {number * piece_size_, std::min(shard_size_, (number + 1) * piece_size_)};
  }

  std::vector<Range> shard(int rank) const {
    std::vector<Range> pieces(buckets());
    for (int64_t number = 0; number < buckets(); ++number) pieces[number] = piece(number, rank);
    return pieces;
  }

 private:
  int ranks_;
  int64_t shard_size_;
  int64_t piece_size_;
};

}  // namespace stint
