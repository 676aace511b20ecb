#include "train/round_report.hpp"

#include <bit>
#include <cstring>

namespace stint {
namespace {

/// Places among the words. After the counters come the classes, and then the scores.
constexpr int64_t kGradientNorm = 0;
constexpr int64_t kNotFinite = 1;
constexpr int64_t kSkip = 2;
constexpr int64_t kFactors = 3;
constexpr int64_t kCounters = kFactors + (sizeof(kernels::StepFactors) / sizeof(uint64_t));

}  // namespace

RoundReport::RoundReport(Transport& transport, int64_t most_lanes, int64_t counters,
                         int64_t classes)
    : transport_(transport),
      device_(transport.device()),
      counter_count_(counters),
      class_count_(classes),
      words_(device_.buffer<uint64_t>(score_at(most_lanes))),
      on_host_(device_.buffer<uint64_t>(words_.size(), Device::Place::kPinned)),
      arrived_(device_.make_event()) {}

int64_t RoundReport::score_at(int64_t lane) const {
  constexpr int64_t kWordsPerScore = sizeof(kernels::Score) / sizeof(uint64_t);
  constexpr int64_t kWordsPerClass = sizeof(kernels::ClassCounts) / sizeof(uint64_t);
  return kCounters + counter_count_ + (class_count_ * kWordsPerClass) + (lane * kWordsPerScore);
}

void RoundReport::begin(int64_t active_lanes) {
  active_lanes_ = active_lanes;
  device_.zero(in_use());
}

ScorePlace RoundReport::place_of(int64_t lane) const {
  auto* classes = reinterpret_cast<kernels::ClassCounts*>(counters().data() + counter_count_);
  return {reinterpret_cast<kernels::Score*>(words_.data() + score_at(lane)), not_finite(),
          class_count_ > 0 ? classes : nullptr};
}

std::span<int64_t> RoundReport::counters() const {
  return {reinterpret_cast<int64_t*>(words_.data() + kCounters),
          static_cast<size_t>(counter_count_)};
}

uint64_t* RoundReport::not_finite() const { return words_.data() + kNotFinite; }

void RoundReport::merge() { transport_.merge(in_use()); }

void RoundReport::weigh(double planned_count, int64_t planned_samples) {
  device_.run(kernels::WeighStep{
      place_of(0).score, active_lanes_, planned_count, planned_samples, not_finite(),
      reinterpret_cast<kernels::StepFactors*>(words_.data() + kFactors), words_.data() + kSkip});
}

const uint64_t* RoundReport::skip() const { return words_.data() + kSkip; }

const kernels::StepFactors* RoundReport::factors() const {
  return reinterpret_cast<const kernels::StepFactors*>(words_.data() + kFactors);
}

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
  Findings findings{words[kNotFinite] != 0,
                    std::bit_cast<double>(words[kGradientNorm]),
                    std::vector<kernels::Score>(active_lanes_),
                    std::vector<kernels::ClassCounts>(class_count_),
                    words[kSkip] != 0,
                    std::bit_cast<double>(words[kFactors])};
  std::copy_n(reinterpret_cast<const kernels::ClassCounts*>(words + kCounters + counter_count_),
              class_count_, findings.classes.begin());
  std::memcpy(findings.scores.data(), words + score_at(0), std::span(findings.scores).size_bytes());
  return findings;
}

void RoundReport::Findings::add_to(const std::function<void(const Tally&)>& add) const {
  int64_t samples = 0;
  for (const kernels::Score& score : scores) {
    add(Tally::of(score));
    samples += score.samples;
  }
  if (!classes.empty()) add({.classes = classes, .samples_in_classes = samples});
}

}  // namespace stint
