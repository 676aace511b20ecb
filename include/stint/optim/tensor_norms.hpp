#pragma once

#include <functional>
#include <span>
#include <vector>

#include "stint/optim/flat_layout.hpp"

namespace stint {

/// Collective. A bitwise OR over all ranks, in place.
using MergeBits = std::function<void(std::span<uint64_t>)>;

/// Norms of parameters that are sharded over the ranks. Squares are summed in blocks that never
/// cross a tensor or a shard, and then the blocks in order, so the rank count changes no bit.
class TensorNorms {
 public:
  /// The shard's ends must be multiples of `kernels::kBlock`.
  TensorNorms(const FlatLayout& layout, Range shard, MergeBits merge);

  /// Collective. For each of some flat vectors, given as this rank's shard, the squared norm of
  /// each parameter.
  std::vector<std::vector<double>> squares(std::initializer_list<std::span<const float>> shards);

 private:
  struct Tensor {
    Range elements;
    /// Among the blocks of all tensors.
    Range blocks;
  };

  std::vector<Tensor> tensors_;
  Range shard_;
  MergeBits merge_;
  std::vector<uint64_t> sums_;
};

}  // namespace stint
