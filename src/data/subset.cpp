#include "data/subset.hpp"

#include "base/keyed_random.hpp"

namespace stint {
namespace {

__extension__ using Wide = __int128;

}  // namespace

std::pair<Subset, Subset> Subset::split(int64_t rows, int64_t held_out, int64_t seed) {
  const bool pick_validation = held_out <= rows - held_out;
  const int64_t picks = pick_validation ? held_out : rows - held_out;
  const uint64_t key = make_key(Purpose::kSplit, seed);
  return {Subset(rows, picks, key, !pick_validation), Subset(rows, picks, key, pick_validation)};
}

int64_t Subset::pick(int64_t stretch) const {
  const auto begin = static_cast<int64_t>(Wide{stretch} * rows_ / picks_);
  const auto end = static_cast<int64_t>(Wide{stretch + 1} * rows_ / picks_);
  return begin + static_cast<int64_t>(random_at(key_, stretch) % (end - begin));
}

int64_t Subset::row(int64_t index) const {
  if (picked_side_) return pick(index);
  if (picks_ == 0) return index;
  // Stretch s has floor(s * size() / picks_) unpicked rows before it; this inverts that.
  const auto stretch = static_cast<int64_t>(((Wide{index + 1} * picks_) - 1) / size());
  const int64_t row = index + stretch;
  return row < pick(stretch) ? row : row + 1;
}

}  // namespace stint
