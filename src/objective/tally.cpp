#include "objective/tally.hpp"

#include <nlohmann/json.hpp>

namespace stint {
namespace {

/// `correct` is in every checkpoint. The others may be missing.
std::string key_of(size_t metric) {
  return metric == 0 ? "correct" : std::string(all_metrics()[metric].name);
}

}  // namespace

Tally Tally::of(const kernels::Score& score, const Objective& objective) {
  if (score.samples == 0) return {};
  const auto samples = static_cast<double>(score.samples);
  Tally tally{.samples = score.samples, .batches = 1, .loss = score.mean_loss * samples};
  for (const std::string& name : objective.metrics) {
    const size_t i = metric_index(name);
    tally.sums[i] = all_metrics()[i].sum(score);
  }
  for (size_t i = 0; i < tally.own.size(); ++i) tally.own[i] = score.own[i] * samples;
  return tally;
}

double Tally::mean(std::string_view metric) const {
  const size_t i = metric_index(metric);
  return sums[i] / static_cast<double>(all_metrics()[i].is_per_batch ? batches : samples);
}

Json Meter::save() const {
  Json state{{"samples", total_.samples},
             {"batches", total_.batches},
             {"loss", real_to_json(total_.loss)},
             {"seconds", seconds_}};
  for (size_t i = 0; i < all_metrics().size(); ++i) state[key_of(i)] = real_to_json(total_.sums[i]);
  if (total_.own == Tally().own) return state;
  for (const double sum : total_.own) state["own"].push_back(real_to_json(sum));
  return state;
}

void Meter::restore(const Json& state) {
  total_ = {.samples = count_from_json(state.at("samples")),
            .batches = count_from_json(state.value("batches", Json(0))),
            .loss = real_from_json(state.at("loss"))};
  for (size_t i = 0; i < all_metrics().size(); ++i)
    total_.sums[i] = real_from_json(state.value(key_of(i), Json(0)));
  for (size_t i = 0; i < total_.own.size() && state.contains("own"); ++i)
    total_.own[i] = real_from_json(state["own"].at(i));
  seconds_ = real_from_json(state.at("seconds"));
}

}  // namespace stint
