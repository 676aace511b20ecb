#include "metrics/time_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace stint {

std::string RankTimes::text() const {
  return json_text(Json::array({spent, lanes, peak_bytes, host}));
}

RankTimes RankTimes::parse(const std::string& text) {
  const Json fields = parse_json(text);
  return {fields.at(0).get<TimeSpent>(), fields.at(1), fields.at(2), fields.at(3)};
}

TimeReport::TimeReport(const std::vector<RankTimes>& ranks) {
  for (const RankTimes& rank : ranks) {
    for (size_t i = 0; i < spent_.size(); ++i)
      spent_[i] += rank.spent[i] / static_cast<double>(ranks.size());
    peak_bytes_ = std::max(peak_bytes_, rank.peak_bytes);
  }
  total_ = std::reduce(spent_.begin(), spent_.end());
  find_slow_rank(ranks);
}

/// Compares data and compute time per lane, since waiting for a slow rank counts as exchange time.
void TimeReport::find_slow_rank(const std::vector<RankTimes>& ranks) {
  constexpr double kSlowRatio = 1.25;
  constexpr double kLeastShare = 0.1;
  constexpr double kLeastSeconds = 0.5;
  std::vector<std::pair<double, size_t>> paces;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const TimeSpent& spent = ranks[rank].spent;
    const double busy = spent[static_cast<size_t>(Activity::kData)] +
                        spent[static_cast<size_t>(Activity::kCompute)];
    if (ranks[rank].lanes > 0)
      paces.emplace_back(busy / static_cast<double>(ranks[rank].lanes), rank);
  }
  if (paces.size() < 2) return;
  std::ranges::sort(paces);
  const double usual = paces[(paces.size() - 1) / 2].first;
  const auto [pace, rank] = paces.back();
  const double excess = (pace - usual) * static_cast<double>(ranks[rank].lanes);
  if (pace < kSlowRatio * usual || excess < std::max(kLeastShare * total_, kLeastSeconds)) return;
  slow_rank_ = rank;
  slow_text_ = fmt::format("; rank {} on {} is slow, at {:.1f} times the usual time per lane", rank,
                           ranks[rank].host, pace / usual);
}

void TimeReport::add_to(Json& record) const {
  for (size_t i = 0; i < spent_.size(); ++i)
    record[fmt::format("{}_seconds", kActivityNames[i])] = spent_[i];
  record["peak_memory_bytes"] = peak_bytes_;
  if (slow_rank_) record["slow_rank"] = *slow_rank_;
}

std::string TimeReport::text() const {
  std::string text = "time:";
  for (size_t i = 0; i < spent_.size(); ++i)
    text += fmt::format("{} {} {:.0f}%", i == 0 ? "" : ",", kActivityNames[i],
                        100 * spent_[i] / total_);
  return fmt::format("{}; peak memory {}{}", text, rounded_size_text(peak_bytes_), slow_text_);
}

}  // namespace stint
