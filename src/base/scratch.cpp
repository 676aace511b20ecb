#include "base/scratch.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace stint {
namespace {

constexpr size_t kLargestKept = size_t{16} << 20U;

struct Spare {
  std::unique_ptr<std::byte[]> bytes;
  size_t capacity = 0;
};

thread_local std::array<Spare, 8> spares;

}  // namespace

ScratchBytes::ScratchBytes(size_t size) : bytes_(nullptr, {0}) {
  size += kSlack;
  // Few sizes, so that samples of mixed sizes find their blocks again.
  const size_t capacity = size <= kLargestKept ? std::bit_ceil(size) : size;
  const auto spare = std::ranges::find(spares, capacity, &Spare::capacity);
  if (spare == spares.end()) {
    bytes_ = {new std::byte[capacity], {capacity}};
  } else {
    bytes_ = {spare->bytes.release(), {capacity}};
    spare->capacity = 0;
    std::rotate(spare, spare + 1, spares.end());
  }
}

void ScratchBytes::GiveBack::operator()(std::byte* bytes) const {
  Spare spare{std::unique_ptr<std::byte[]>(bytes), capacity};
  if (capacity > kLargestKept) return;
  // The last is empty, or else the one that has waited longest.
  spares.back() = std::move(spare);
  std::rotate(spares.begin(), spares.end() - 1, spares.end());
}

}  // namespace stint
