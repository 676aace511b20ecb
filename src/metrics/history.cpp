#include "metrics/history.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <set>
#include "objective/objective.hpp"

namespace stint {

bool improves(const std::string& metric, double value, std::optional<double> best) {
  if (!std::isfinite(value)) return false;
  return !best || (lower_is_better(metric) ? value < *best : value > *best);
}

void History::add(EpochMetrics epoch) {
  if (const auto found = epoch.find(metric_); found != epoch.end()) {
    ++epochs_since_best_;
    if (improves(metric_, found->second, best_)) {
      best_ = found->second;
      epochs_since_best_ = 0;
    }
  }
  epochs_.push_back(std::move(epoch));
}

void History::start_comparing_afresh() {
  compared_from_ = std::ssize(epochs_);
  best_.reset();
  epochs_since_best_ = 0;
}

std::string History::csv() const {
  std::set<std::string> names;
  for (const EpochMetrics& epoch : epochs_) {
    for (const auto& [name, value] : epoch) names.insert(name);
  }
  std::string text = "epoch";
  for (const std::string& name : names) text += "," + name;
  for (size_t i = 0; i < epochs_.size(); ++i) {
    text += fmt::format("\n{}", i + 1);
    for (const std::string& name : names)
      text += epochs_[i].contains(name) ? fmt::format(",{:.6g}", epochs_[i].at(name)) : ",";
  }
  return text + "\n";
}

Json History::save() const {
  Json epochs = Json::array();
  for (const EpochMetrics& epoch : epochs_) {
    Json& fields = epochs.emplace_back(Json::object());
    for (const auto& [name, value] : epoch) fields[name] = real_to_json(value);
  }
  return {{"compared_from", compared_from_}, {"epochs", std::move(epochs)}};
}

void History::restore(const Json& state) {
  *this = History(metric_);
  for (const Json& fields : state.at("epochs")) {
    EpochMetrics epoch;
    for (const auto& item : fields.items()) epoch[item.key()] = real_from_json(item.value());
    add(std::move(epoch));
    if (state.at("compared_from") == epochs_.size()) start_comparing_afresh();
  }
}

bool BestCheckpoint::offer(const Position& position, const EpochMetrics& metrics) {
  const auto found = metrics.find(metric_);
  if (found == metrics.end() ||
      !improves(metric_, found->second, best_ ? std::optional(best_->value) : std::nullopt)) {
    return false;
  }
  best_ = {position, found->second};
  return true;
}

void BestCheckpoint::saved(const Position& position) {
  if (best_ && best_->position == position) committed_ = best_;
}

void BestCheckpoint::forget_unsaved(const Position& now) {
  if (best_ && best_->position != now) best_ = committed_;
}

Json BestCheckpoint::save() const {
  if (!best_) return nullptr;
  return {{"metric", metric_}, {"value", best_->value}, {"checkpoint", best_->position.name()}};
}

void BestCheckpoint::restore(const Json& state) {
  clear();
  if (state.is_null() || state.at("metric") != metric_) return;
  if (const auto position = Position::parse(state.at("checkpoint").get<std::string>())) {
    best_ = committed_ = Entry{*position, real_from_json(state.at("value"))};
  }
}

}  // namespace stint
