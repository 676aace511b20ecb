#pragma once

#include <functional>
#include <span>
#include <vector>

#include "device/device.hpp"
#include "optim/flat_layout.hpp"

namespace stint {

/// Collective. `Transport::merge`, on the device's memory.
using MergeWords = std::function<void(std::span<uint64_t>)>;

/// Cuts ranges where the flat buffer reaches a multiple of `most`.
std::vector<kernels::OwnedRange> split_ranges(std::span<const kernels::OwnedRange> ranges,
                                              int64_t most);

/// Norms of parameters that are sharded over the ranks. Squares are summed in blocks that never
/// cross a tensor or a shard, and then the blocks in a fixed tree, so the rank count changes no
/// bit.
class TensorNorms {
 public:
  /// `own` is this rank's parts of the parameters, which are cut only at the ends of blocks.
  TensorNorms(Device& device, const FlatLayout& layout, std::span<const kernels::OwnedRange> own,
              MergeWords merge);

  /// Collective. The squared norm of each parameter in the first flat vector, and then in the
  /// second if there is one. They stay on the device, until the next call.
  std::span<const double> squares(std::initializer_list<std::span<const float>> vectors);

 private:
  /// Adds short runs of the sums below it, each within one tensor.
  struct Level {
    Buffer<Range> runs;
    Buffer<double> sums;
  };

  void plan_tree(std::vector<Range> tensors);

  Device& device_;
  MergeWords merge_;
  Buffer<kernels::OwnedRange> ranges_;
  /// By tensor.
  Buffer<int64_t> shifts_;
  int64_t block_count_ = 0;
  Buffer<double> sums_;
  /// The last has one sum for each tensor.
  std::vector<Level> levels_;
};

}  // namespace stint
