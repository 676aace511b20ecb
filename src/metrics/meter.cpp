#include "stint/metrics/meter.hpp"

#include <nlohmann/json.hpp>

namespace stint {
namespace {

/// `correct` is in every checkpoint. The others may be missing.
std::string key_of(size_t metric) {
  return metric == 0 ? "correct" : std::string(kMetricNames[metric]);
}

}  // namespace

Json Meter::save() const {
  Json state{{"samples", total_.samples},
             {"batches", total_.batches},
             {"loss", real_to_json(total_.loss)},
             {"seconds", seconds_}};
  for (size_t i = 0; i < total_.sums.size(); ++i) state[key_of(i)] = real_to_json(total_.sums[i]);
  return state;
}

void Meter::restore(const Json& state) {
  total_ = {.samples = count_from_json(state.at("samples")),
            .batches = count_from_json(state.value("batches", Json(0))),
            .loss = real_from_json(state.at("loss"))};
  for (size_t i = 0; i < total_.sums.size(); ++i)
    total_.sums[i] = real_from_json(state.value(key_of(i), Json(0)));
  seconds_ = real_from_json(state.at("seconds"));
}

}  // namespace stint
