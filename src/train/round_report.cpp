#include "train/round_report.hpp"

#include <bit>
#include <cstring>

namespace stint {
namespace {

/// Places among the words. The scores follow the counters.
constexpr int64_t kGradientNorm = 0;
constexpr int64_t kNotFinite = 1;
constexpr int64_t kCounters = 2;

}  // namespace

RoundReport::RoundReport(Transport& transport, int64_t most_lanes, int64_t counters)
    : transport_(transport),
      device_(transport.device()),
      counter_count_(counters),
      words_(device_.buffer<uint64_t>(score_at(most_lanes))),
      on_host_(device_.buffer<uint64_t>(words_.size(), Device::Place::kPinned)),
      arrived_(device_.make_event()) {}

int64_t RoundReport::score_at(int64_t lane) const {
  constexpr int64_t kWordsPerScore = sizeof(kernels::Score) / sizeof(uint64_t);
  return kCounters + counter_count_ + (lane * kWordsPerScore);
}

void RoundReport::begin(int64_t active_lanes) {
  active_lanes_ = active_lanes;
  device_.zero(in_use());
}

ScorePlace RoundReport::place_of(int64_t lane) const {
  return {reinterpret_cast<kernels::Score*>(words_.data() + score_at(lane)), not_finite()};
}

std::span<int64_t> RoundReport::counters() const {
  return {reinterpret_cast<int64_t*>(words_.data() + kCounters),
          static_cast<size_t>(counter_count_)};
}

uint64_t* RoundReport::not_finite() const { return words_.data() + kNotFinite; }

void RoundReport::merge() { transport_.merge(in_use()); }

double* RoundReport::gradient_norm() const {
  return reinterpret_cast<double*>(words_.data() + kGradientNorm);
}

void RoundReport::start_reading() {
  device_.copy(in_use(), on_host_.span());
  arrived_->record(Stream::kCompute);
}

RoundReport::Findings RoundReport::finish_reading() const {
  arrived_->wait();
  const uint64_t* words = on_host_.data();
  Findings findings{words[kNotFinite] != 0, std::bit_cast<double>(words[kGradientNorm]),
                    std::vector<kernels::Score>(active_lanes_)};
  std::memcpy(findings.scores.data(), words + score_at(0), std::span(findings.scores).size_bytes());
  return findings;
}

}  // namespace stint
