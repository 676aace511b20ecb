#pragma once

#include "backends/libtorch/ops/ops.hpp"
#include "comm/transport.hpp"

namespace stint {

/// While one of these lives, this thread's batch norms train on the batches of all ranks together.
/// Each of their forward and backward passes is then collective.
class SyncedNorms {
 public:
  /// A rank with no batch of its own must run a blank one, which `has_samples` keeps out of the
  /// sums.
  SyncedNorms(Transport& ranks, bool has_samples);
  ~SyncedNorms();
  SyncedNorms(const SyncedNorms&) = delete;
  SyncedNorms& operator=(const SyncedNorms&) = delete;

  static bool is_on();

  /// Like `batch_norm` in training. It updates the running statistics.
  static at::Tensor normalise(const at::Tensor& input, const ops::Norm& norm);

  /// Every rank's tensor as doubles, stacked in the order of the ranks.
  at::Tensor gather(const at::Tensor& own) const;

 private:
  Transport& ranks_;
  bool has_samples_;
};

}  // namespace stint
