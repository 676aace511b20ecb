#include "objective/tally.hpp"

namespace stint {
namespace {

using kernels::Score;

/// A sample with several targets, such as a label for each pixel, counts by its share of them.
double by_sample(double count, const Score& score) {
  return count / static_cast<double>(score.targets_per_sample);
}

constexpr std::array kMetrics{
    Metric{"accuracy", false, false, [](const Score& s) { return by_sample(s.counts.first, s); }},
    Metric{"top5", false, false, [](const Score& s) { return by_sample(s.counts.second, s); }},
    Metric{"mae", true, false, [](const Score& s) { return by_sample(s.counts.first, s); }},
    Metric{"rank_top1", false, true,
           [](const Score& s) { return s.place_of_best < 1 ? 1.0 : 0.0; }},
    Metric{"rank_top5", false, true,
           [](const Score& s) { return s.place_of_best < 5 ? 1.0 : 0.0; }},
};
static_assert(kMetrics.size() <= Tally().sums.size());

}  // namespace

std::span<const Metric> all_metrics() { return kMetrics; }

size_t metric_index(std::string_view name) {
  return std::ranges::find(kMetrics, name, &Metric::name) - kMetrics.begin();
}

bool lower_is_better(std::string_view name) {
  if (const size_t known = metric_index(name.substr(name.find('_') + 1)); known < kMetrics.size())
    return kMetrics[known].lower_is_better;
  return std::ranges::any_of(std::array{"loss", "error", "mae", "mse", "perplexity"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace stint
