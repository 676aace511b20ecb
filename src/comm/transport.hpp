#pragma once

#include <memory>
#include <span>
#include <string>

#include "comm/communicator.hpp"
#include "comm/sharding.hpp"
#include "device/device.hpp"

namespace stint {

/// A buffer to send to, or fill from, another rank.
struct Transfer {
  int peer;
  std::span<float> data;
};

/// Moves a device's memory between ranks. Calls are collective, for the main thread, and must come
/// in one order on all ranks. Each takes its turn after the work that the compute stream has been
/// given. Later work waits for it too, except after a `start_` call, which runs beside it until
/// `finish`.
class Transport {
 public:
  explicit Transport(Communicator ranks) : ranks_(std::move(ranks)) {}
  virtual ~Transport() = default;

  int rank() const { return ranks_.rank(); }
  int size() const { return ranks_.size(); }
  virtual Device& device() const = 0;
  /// The library and its version, for people.
  virtual std::string name() const = 0;

  /// There are no tags: between two ranks, transfers match in the order given.
  virtual void start_exchange(std::span<const Transfer> sends,
                              std::span<const Transfer> receives) = 0;
  /// `buffer` is `size()` equal pieces. Each rank's own piece gets the sum over all ranks, in an
  /// order that the library chooses.
  virtual void start_reduce_scatter(std::span<float> buffer) = 0;
  virtual void finish() = 0;

  /// `buffer` is `size()` equal pieces. Each rank's own piece reaches all the others.
  virtual void all_gather(std::span<float> buffer) = 0;
  /// An integer sum, in place. A word that only one rank sets arrives exactly as it was.
  virtual void merge(std::span<uint64_t> words) = 0;

  /// Shuts the transport down cleanly. Without this, the destructor aborts.
  virtual void close() {}
  /// Not collective. Gives up all transfers, so that nothing waits for them any more.
  virtual void abort() {}

  /// Each rank's shard of a flat buffer reaches all the others.
  virtual void gather_shards(const Sharding& sharding, std::span<float> flat) {
    for (int64_t i = 0; i < sharding.buckets(); ++i) all_gather(part_of(flat, sharding.bucket(i)));
  }

 protected:
  const Communicator& ranks() const { return ranks_; }

 private:
  Communicator ranks_;
};

/// For the CPU.
std::unique_ptr<Transport> make_mpi_transport(const Communicator& ranks);

/// Collective. Each rank must have a GPU of its own. `peers_hidden` says that this rank does not
/// see the GPUs of its node's other ranks, which explains some failures.
std::unique_ptr<Transport> make_nccl_transport(const Communicator& ranks,
                                               std::unique_ptr<Device> gpu,
                                               bool peers_hidden = false);

/// The version of the NCCL library that can be loaded. Empty if there is none.
std::string nccl_version();

}  // namespace stint
