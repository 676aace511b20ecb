#include "optim/tensor_norms.hpp"

namespace stint {

using kernels::kBlock;

constexpr int64_t kMostVectors = 2;
/// How many sums one thread adds.
constexpr int64_t kFanIn = 64;

std::vector<kernels::OwnedRange> split_ranges(std::span<const kernels::OwnedRange> ranges,
                                              int64_t most) {
  std::vector<kernels::OwnedRange> cut;
  for (const auto& [elements, own_begin, tensor] : ranges) {
    for (int64_t at = elements.begin; at < elements.end; at = cut.back().elements.end) {
      cut.push_back({{at, std::min(elements.end, ((at / most) + 1) * most)},
                     own_begin + at - elements.begin,
                     tensor});
    }
  }
  return cut;
}

TensorNorms::TensorNorms(Device& device, const FlatLayout& layout,
                         std::span<const kernels::OwnedRange> own, MergeWords merge)
    : device_(device),
      merge_(std::move(merge)),
      ranges_(device.buffer_of(split_ranges(own, kBlock))) {
  std::vector<Range> blocks;
  std::vector<int64_t> shifts;
  for (const Segment& segment : layout.segments()) {
    shifts.push_back(block_count_ - (segment.elements.begin / kBlock));
    blocks.push_back({block_count_, shifts.back() + divide_up(segment.elements.end, kBlock)});
    block_count_ = blocks.back().end;
  }
  shifts_ = device.buffer_of(shifts);
  sums_ = device.buffer<double>(kMostVectors * block_count_);
  plan_tree(std::move(blocks));
}

void TensorNorms::plan_tree(std::vector<Range> tensors) {
  std::vector<Range> runs;
  do {
    runs.clear();
    for (Range& tensor : tensors) {
      const int64_t first = std::ssize(runs);
      // A tensor with no elements gets one empty run.
      for (int64_t at = tensor.begin; at == tensor.begin || at < tensor.end; at += kFanIn)
        runs.push_back({at, std::min(tensor.end, at + kFanIn)});
      tensor = {first, std::ssize(runs)};
    }
    levels_.push_back(
        {device_.buffer_of(runs), device_.buffer<double>(kMostVectors * std::ssize(runs))});
  } while (runs.size() > tensors.size());
}

std::span<const double> TensorNorms::squares(
    std::initializer_list<std::span<const float>> vectors) {
  const std::span<double> sums = sums_.span().first(vectors.size() * block_count_);
  device_.zero(sums);
  for (int64_t i = 0; i < std::ssize(vectors); ++i) {
    device_.run(kernels::BlockSquares{ranges_.data(), ranges_.size(), shifts_.data(),
                                      vectors.begin()[i].data(), sums.data() + (i * block_count_)});
  }
  merge_({reinterpret_cast<uint64_t*>(sums.data()), sums.size()});
  for (int64_t i = 0; i < std::ssize(vectors); ++i) {
    const double* below = sums.data() + (i * block_count_);
    for (const Level& level : levels_) {
      double* own = level.sums.data() + (i * level.runs.size());
      device_.run(kernels::RangeSums{level.runs.data(), level.runs.size(), below, own});
      below = own;
    }
  }
  return levels_.back().sums.span().first(vectors.size() * shifts_.size());
}

}  // namespace stint
