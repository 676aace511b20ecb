#include "stint/optim/tensor_norms.hpp"

#include <bit>

#include "stint/device/kernels.hpp"

namespace stint {

using kernels::kBlock;

TensorNorms::TensorNorms(const FlatLayout& layout, Range shard, MergeBits merge)
    : shard_(shard), merge_(std::move(merge)) {
  int64_t blocks = 0;
  for (const Segment& segment : layout.segments()) {
    const int64_t count =
        divide_up(segment.elements.end, kBlock) - (segment.elements.begin / kBlock);
    tensors_.push_back({segment.elements, {blocks, blocks + count}});
    blocks += count;
  }
}

std::vector<std::vector<double>> TensorNorms::squares(
    std::initializer_list<std::span<const float>> shards) {
  const int64_t blocks = tensors_.back().blocks.end;
  sums_.assign(shards.size() * blocks, 0);
  int64_t first = 0;
  for (const std::span<const float> values : shards) {
    for (const Tensor& tensor : tensors_) {
      const Range own = intersect(tensor.elements, shard_);
      for (int64_t at = own.begin; at < own.end;) {
        const int64_t end = std::min(own.end, ((at / kBlock) + 1) * kBlock);
        const int64_t block =
            tensor.blocks.begin + (at / kBlock) - (tensor.elements.begin / kBlock);
        sums_[first + block] = std::bit_cast<uint64_t>(
            kernels::sum_of_squares(values.subspan(at - shard_.begin, end - at)));
        at = end;
      }
    }
    first += blocks;
  }
  merge_(sums_);

  std::vector<std::vector<double>> squares(shards.size());
  auto sum = sums_.begin();
  for (std::vector<double>& of_vector : squares) {
    for (const Tensor& tensor : tensors_) {
      double& total = of_vector.emplace_back(0);
      for (int64_t i = 0; i < tensor.blocks.size(); ++i) total += std::bit_cast<double>(*sum++);
    }
  }
  return squares;
}

}  // namespace stint
