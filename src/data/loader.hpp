#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "data/sampler.hpp"
#include "data/source.hpp"
#include "device/buffer.hpp"

namespace stint {

/// An image that does not decode.
struct Skip {
  int64_t row = 0;
  std::string reason;
};

/// One lane's samples. The buffers have room for a full batch.
struct Batch {
  /// Without the skipped ones, so it may be 0.
  int64_t samples = 0;
  /// Each sample's row in the source.
  std::vector<int64_t> rows;
  std::vector<Skip> skipped;
  /// A tensor for each field of the schema.
  std::vector<Buffer<std::byte>> fields;
  /// Of the source, which outlives the batch.
  const Schema* schema = nullptr;
};

/// The same check for each of its samples.
void check_vocabulary(const Batch& batch, int64_t vocabulary);

/// Reads the batches of one rank's lanes, in the order in which the rank uses them, step after step
/// and epoch after epoch. It runs ahead on a copy of the sampler, so what is saved never counts a
/// prefetched sample. With no workers, `next` reads on the calling thread.
class Loader {
 public:
  Loader(Dataset dataset, Sampler from, Range lanes, int workers);

  /// The next active lane's batch, valid until the next call. Throws what reading it threw.
  const Batch& next();

 private:
  struct Job {
    std::vector<int64_t> indices;
    int64_t epoch = 0;
    Batch batch;
    bool done = false;
    std::exception_ptr failure;
  };

  void plan(Job& job);
  void fill(Job& job) const;
  void work(const std::stop_token& stop);

  Dataset dataset_;
  Sampler cursor_;
  Range lanes_;
  int64_t next_lane_;
  /// A ring, in the order of use. `current_` is lent to the caller.
  std::vector<Job> jobs_;
  size_t current_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job*> waiting_;
  std::vector<std::jthread> workers_;
};

}  // namespace stint
