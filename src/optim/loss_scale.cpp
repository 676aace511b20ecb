#include "optim/loss_scale.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace stint {

void LossScale::follow(bool finite) {
  constexpr int64_t kStepsToGrow = 2000;
  if (!dynamic_ || (finite && ++finite_steps_ < kStepsToGrow)) return;
  value_ = std::clamp(finite ? 2 * value_ : value_ / 2, 1.0, 0x1p24);
  finite_steps_ = 0;
}

Json LossScale::save() const {
  return dynamic_ ? Json{{"value", value_}, {"finite_steps", finite_steps_}} : Json();
}

void LossScale::restore(const Json& state) {
  if (!dynamic_) return;
  value_ = real_from_json(state.at("value"));
  finite_steps_ = count_from_json(state.at("finite_steps"));
}

}  // namespace stint
