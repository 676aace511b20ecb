#pragma once

#include <memory>
#include <span>

#include "stint/base/range.hpp"
#include "stint/comm/communicator.hpp"
#include "stint/device/kernels.hpp"

namespace stint {

/// A buffer to send to, or fill from, another rank.
struct Transfer {
  int peer;
  std::span<float> data;
};

/// Moves tensors between ranks and does no arithmetic. Its two calls are what NCCL offers as a
/// group of `ncclSend` and `ncclRecv`, and as an in-place `ncclAllGather`.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Collective. There are no tags: between two ranks, transfers match in the order given.
  virtual void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) = 0;
  /// Collective. `buffer` is `size()` equal shards; each rank's own shard reaches all the others.
  virtual void all_gather(std::span<float> buffer) = 0;
};

std::unique_ptr<Transport> make_mpi_transport(const Communicator& ranks);

/// How a flat buffer is cut into equal shards, one per rank, each of whole blocks.
class Sharding {
 public:
  Sharding(int64_t elements, int ranks)
      : shard_size_(divide_up(elements, kAlignment * ranks) * kAlignment), ranks_(ranks) {}

  int64_t shard_size() const { return shard_size_; }
  /// The buffer's length, with the padding that makes the shards equal.
  int64_t padded_size() const { return shard_size_ * ranks_; }
  Range shard(int rank) const { return {rank * shard_size_, (rank + 1) * shard_size_}; }

 private:
  static constexpr int64_t kAlignment = kernels::kBlock;

  int64_t shard_size_;
  int ranks_;
};

}  // namespace stint
