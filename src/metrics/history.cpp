#include "metrics/history.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

namespace stint {

bool Criterion::improves(double value, std::optional<double> best) const {
  if (!std::isfinite(value)) return false;
  return !best || (lower_is_better ? value < *best : value > *best);
}

void History::add(EpochMetrics epoch) {
  if (const auto found = epoch.find(criterion_.metric); found != epoch.end()) {
    ++epochs_since_best_;
    if (criterion_.improves(found->second, best_)) {
      best_ = found->second;
      epochs_since_best_ = 0;
    }
  }
  for (const auto& [name, value] : epoch) {
    if (names_.insert(name).second) csv_ = {};
  }
  epochs_.push_back(std::move(epoch));
}

void History::start_comparing_afresh() {
  compared_from_ = std::ssize(epochs_);
  best_.reset();
  epochs_since_best_ = 0;
}

std::string History::csv() const {
  for (auto& [text, done] = csv_; done < epochs_.size(); ++done) {
    const EpochMetrics& epoch = epochs_[done];
    text += std::to_string(done + 1);
    for (const std::string& name : names_)
      text += epoch.contains(name) ? fmt::format(",{:.6g}", epoch.at(name)) : ",";
    text += '\n';
  }
  std::string header = "epoch";
  for (const std::string& name : names_) header += "," + name;
  return header + "\n" + csv_.text;
}

std::string History::json() const {
  if (epochs_.empty() && is_optional_) return "null";
  for (auto& [text, done] = json_; done < epochs_.size(); ++done) {
    Json fields = Json::object();
    for (const auto& [name, value] : epochs_[done]) fields[name] = real_to_json(value);
    text += (done > 0 ? ",\n  " : "\n  ") + json_text(fields);
  }
  return fmt::format(R"({{"compared_from": {}, "epochs": [{}]}})", compared_from_, json_.text);
}

Json History::save() const { return parse_json(json()); }

void History::restore(const Json& state) {
  *this = History(criterion_, is_optional_);
  for (const Json& fields : state.at("epochs")) {
    EpochMetrics epoch;
    for (const auto& item : fields.items()) epoch[item.key()] = real_from_json(item.value());
    add(std::move(epoch));
    if (state.at("compared_from") == epochs_.size()) start_comparing_afresh();
  }
}

bool BestCheckpoint::offer(const Position& position, const EpochMetrics& metrics) {
  const auto found = metrics.find(criterion_.metric);
  if (found == metrics.end() ||
      !criterion_.improves(found->second, best_ ? std::optional(best_->value) : std::nullopt)) {
    return false;
  }
  best_ = {position, found->second};
  return true;
}

Json BestCheckpoint::save() const {
  if (!best_) return nullptr;
  return {{"metric", criterion_.metric},
          {"mode", criterion_.lower_is_better ? "min" : "max"},
          {"value", best_->value},
          {"checkpoint", best_->position.name()}};
}

void BestCheckpoint::restore(const Json& state) {
  clear();
  if (state.is_null() || state.at("metric") != criterion_.metric) return;
  if (state.contains("mode") && (state["mode"] == "min") != criterion_.lower_is_better) return;
  if (const auto position = Position::parse(state.at("checkpoint").get<std::string>())) {
    best_ = Entry{*position, real_from_json(state.at("value"))};
  }
}

}  // namespace stint
