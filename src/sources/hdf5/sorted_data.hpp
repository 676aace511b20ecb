#pragma once

#include "data/stream_order.hpp"
#include "sources/hdf5/column.hpp"

namespace stint {

/// How streamed data must be read to mix well.
struct Mixing {
  /// 0 if a window has enough whole blocks. Else blocks must be cut into pieces of this many rows.
  int64_t piece_rows = 0;
  /// How often a compressed chunk is then decompressed in each epoch.
  int64_t reads_per_chunk = 1;

  bool is_too_slow() const { return reads_per_chunk > 64; }
  /// Says what is wrong with the data, and how to cure it.
  std::string advice() const;
};

/// Measures how alike the targets of a block are, in up to 64 blocks.
Mixing plan_mixing(const Column& inputs, const Column& targets, const Schema& schema,
                   const Blocks& blocks, const StreamPlan& plan);

}  // namespace stint
