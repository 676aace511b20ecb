#include "stint/metrics/meter.hpp"

#include <nlohmann/json.hpp>

namespace stint {

Json Meter::save() const {
  return {{"samples", total_.samples},
          {"loss", real_to_json(total_.loss)},
          {"correct", total_.correct},
          {"seconds", seconds_}};
}

void Meter::restore(const Json& state) {
  total_ = {.samples = count_from_json(state.at("samples")),
            .loss = real_from_json(state.at("loss")),
            .correct = count_from_json(state.at("correct"))};
  seconds_ = real_from_json(state.at("seconds"));
}

}  // namespace stint
