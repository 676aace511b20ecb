#include "train/control.hpp"

#include <bit>

namespace stint {
namespace {

template <typename Visit>
void for_each_flag(RoundMessage& message, Visit visit) {
  Control& c = message.control;
  for (bool* flag :
       {&c.save_due, &c.saver_busy, &c.directory_lost, &c.lane_failed, &c.skipped_images})
    visit(*flag);
  for (auto&& flag : message.used) visit(flag);
}

}  // namespace

void RoundMessage::merge(const Communicator& ranks) {
  std::vector<uint64_t> words{control.stop_reasons, std::bit_cast<uint64_t>(control.seconds)};
  const size_t first_flags = words.size();
  size_t bit = 0;
  for_each_flag(*this, [&](bool flag) {
    if (bit % 64 == 0) words.push_back(0);
    words.back() |= static_cast<uint64_t>(flag) << (bit++ % 64);
  });

  ranks.merge_bits(words);

  control.stop_reasons = words[0];
  control.seconds = std::bit_cast<double>(words[1]);
  bit = 0;
  for_each_flag(*this, [&](auto&& flag) {
    flag = ((words[first_flags + (bit / 64)] >> (bit % 64)) & 1U) != 0;
    ++bit;
  });
}

}  // namespace stint
