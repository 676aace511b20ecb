#include "stint/train/control.hpp"

#include <bit>

namespace stint {
namespace {

/// Visits every number of the message in one fixed order.
template <typename Visit>
void for_each_number(RoundMessage& message, Visit visit) {
  visit(message.control.stop_reasons);
  visit(message.control.seconds);
  for (Tally& lane : message.lanes) {
    visit(lane.samples);
    visit(lane.batches);
    visit(lane.loss);
    for (double& sum : lane.sums) visit(sum);
  }
  for (int64_t& counter : message.counters) visit(counter);
}

template <typename Visit>
void for_each_flag(RoundMessage& message, Visit visit) {
  Control& c = message.control;
  for (bool* flag : {&c.save_due, &c.saver_busy, &c.directory_lost, &c.lane_failed, &c.not_finite,
                     &c.skipped_images}) {
    visit(*flag);
  }
  for (auto&& flag : message.used) visit(flag);
}

}  // namespace

void RoundMessage::merge(const Communicator& ranks) {
  std::vector<uint64_t> words;
  for_each_number(*this, [&](auto value) { words.push_back(std::bit_cast<uint64_t>(value)); });
  size_t bit = 0;
  for_each_flag(*this, [&](bool flag) {
    if (bit % 64 == 0) words.push_back(0);
    words.back() |= static_cast<uint64_t>(flag) << (bit++ % 64);
  });

  ranks.merge_bits(words);

  size_t word = 0;
  for_each_number(*this, [&]<typename T>(T& value) { value = std::bit_cast<T>(words[word++]); });
  bit = 0;
  for_each_flag(*this, [&](auto&& flag) {
    flag = ((words[word + (bit / 64)] >> (bit % 64)) & 1U) != 0;
    ++bit;
  });
}

}  // namespace stint
