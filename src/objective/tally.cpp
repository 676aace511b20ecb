#include "objective/tally.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

namespace stint {
namespace {

/// By their names in a checkpoint.
auto sums_of(auto& tally) {
  return std::array{std::pair{"loss", &tally.loss.sum},
                    std::pair{"log_loss", &tally.log_loss.sum},
                    std::pair{"correct", &tally.counts.correct},
                    std::pair{"top5", &tally.counts.top5},
                    std::pair{"mae", &tally.counts.absolute_error},
                    std::pair{"squared_error", &tally.counts.squared_error},
                    std::pair{"rank_top1", &tally.best_first},
                    std::pair{"rank_top5", &tally.best_in_five}};
}

/// Each is the number of samples where a checkpoint lacks it.
auto counts_of(auto& tally) {
  return std::array{std::pair{"loss_count", &tally.loss.count},
                    std::pair{"log_loss_count", &tally.log_loss.count},
                    std::pair{"targets", &tally.counts.targets}};
}

}  // namespace

Tally Tally::of(const kernels::Score& score) {
  if (score.samples == 0) return {};
  const auto each = static_cast<double>(score.targets_per_sample);
  const kernels::Counts& all = score.counts;
  const bool counts = score.loss.count > 0;
  return {.samples = score.samples,
          .batches = counts ? 1 : 0,
          .loss = score.loss,
          .log_loss = score.log_loss,
          .counts = {all.targets / each, all.weight / each, all.correct / each, all.top5 / each,
                     all.absolute_error / each, all.squared_error / each},
          .best_first = counts && score.place_of_best < 1 ? 1.0 : 0.0,
          .best_in_five = counts && score.place_of_best < 5 ? 1.0 : 0.0,
          .own = score.own};
}

Tally& Tally::operator+=(const Tally& other) {
  samples += other.samples;
  batches += other.batches;
  loss.add(other.loss);
  log_loss.add(other.log_loss);
  counts.add(other.counts);
  best_first += other.best_first;
  best_in_five += other.best_in_five;
  for (size_t i = 0; i < own.size(); ++i) own[i].add(other.own[i]);
  samples_in_classes += other.samples_in_classes;
  classes.resize(std::max(classes.size(), other.classes.size()));
  for (size_t i = 0; i < other.classes.size(); ++i) {
    classes[i].hits += other.classes[i].hits;
    classes[i].predicted += other.classes[i].predicted;
    classes[i].actual += other.classes[i].actual;
  }
  return *this;
}

void Meter::add(const Tally& tally) {
  if (tally.loss.count > 0 && std::exchange(lacks_counts_, false)) {
    const auto recount = [&](kernels::Mean& total, const kernels::Mean& next) {
      const double per_sample = next.count / static_cast<double>(tally.samples);
      if (per_sample > 0) total = {total.sum * per_sample, total.count * per_sample};
    };
    recount(total_.loss, tally.loss);
    for (size_t i = 0; i < total_.own.size(); ++i) recount(total_.own[i], tally.own[i]);
  }
  total_ += tally;
}

Json Meter::save() const {
  Json state{{"samples", total_.samples}, {"batches", total_.batches}, {"seconds", seconds_}};
  for (const auto& [name, sum] : sums_of(total_)) state[name] = real_to_json(*sum);
  for (const auto& [name, count] : counts_of(total_)) state[name] = real_to_json(*count);
  for (size_t i = 0; i < total_.own.size(); ++i) {
    if (total_.own[i].count == 0) continue;
    state["own"][i] = real_to_json(total_.own[i].sum);
    state["own_counts"][i] = real_to_json(total_.own[i].count);
  }
  if (total_.classes.empty()) return state;
  state["samples_in_classes"] = total_.samples_in_classes;
  Json& classes = state["classes"];
  for (const auto& [hits, predicted, actual] : total_.classes)
    classes.push_back({hits, predicted, actual});
  return state;
}

void Meter::restore(const Json& state) {
  total_ = {.samples = count_from_json(state.at("samples")),
            .batches = count_from_json(state.value("batches", Json(0))),
            .samples_in_classes = count_from_json(state.value("samples_in_classes", Json(0)))};
  lacks_counts_ = !state.contains("loss_count");
  const Json samples = total_.samples;
  const Json unknown = real_to_json(total_.samples > 0 ? NAN : 0);
  for (const auto& [name, sum] : sums_of(total_)) *sum = real_from_json(state.value(name, unknown));
  for (const auto& [name, count] : counts_of(total_))
    *count = real_from_json(state.value(name, samples));
  const Json own = state.value("own", Json::array());
  for (size_t i = 0; i < std::min(own.size(), total_.own.size()); ++i) {
    if (own[i].is_null()) continue;
    total_.own[i] = {
        real_from_json(own[i]),
        real_from_json(state.contains("own_counts") ? state["own_counts"].at(i) : samples)};
  }
  for (const Json& counts : state.value("classes", Json::array()))
    total_.classes.push_back({counts.at(0), counts.at(1), counts.at(2)});
  seconds_ = real_from_json(state.at("seconds"));
}

}  // namespace stint
