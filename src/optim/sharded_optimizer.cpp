#include "stint/optim/sharded_optimizer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>

#include "stint/base/error.hpp"
#include "stint/base/text.hpp"
#include "stint/device/kernels.hpp"

namespace stint {
namespace {

std::string piece_prefix(const Segment& segment, const std::string& slot) {
  return fmt::format("{}:{}:", segment.name, slot);
}

/// Reads what the file has of `wanted` into `into`, and returns how many elements that was.
int64_t read_overlap(const SafetensorsReader& file, const std::string& prefix, Range wanted,
                     std::span<float> into) {
  int64_t found = 0;
  for (auto entry = file.entries().lower_bound(prefix);
       entry != file.entries().end() && entry->first.starts_with(prefix); ++entry) {
    const int64_t first = parse_integer(entry->first.substr(prefix.size())).value_or(-1);
    if (first < 0 || first >= wanted.end) continue;
    const Range both = intersect(wanted, {first, first + element_count(entry->second.shape)});
    if (both.empty()) continue;
    file.read_floats(entry->first, both.begin - first,
                     into.subspan(both.begin - wanted.begin, both.size()));
    found += both.size();
  }
  return found;
}

}  // namespace

ShardedOptimizer::ShardedOptimizer(const OptimizerConfig& config, FlatLayout layout, Range shard,
                                   MergeBits merge)
    : config_(with_defaults(config)),
      rule_(make_update_rule(config_)),
      layout_(std::move(layout)),
      shard_(shard),
      norms_(layout_, shard, std::move(merge)),
      slot_names_(rule_->slots()),
      updates_(layout_.segments().size()) {
  while (slots_.size() < slot_names_.size()) slots_.emplace_back(shard.size());
}

Range ShardedOptimizer::own_part(const Segment& segment) const {
  const Range both = intersect(segment.elements, shard_);
  return {both.begin - segment.elements.begin, both.end - segment.elements.begin};
}

std::optional<double> ShardedOptimizer::update(double lr, std::span<float> gradient,
                                               std::span<float> weights,
                                               const std::vector<bool>& used, double loss_scale) {
  double scale = 1 / loss_scale;
  std::optional<double> norm;
  if (config_.clip_grad_norm) {
    const std::vector<double> squares = norms_.squares({gradient}).front();
    norm = scale * std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
    scale *= std::min(1.0, *config_.clip_grad_norm / (*norm + 1e-6));
  }
  std::vector<std::pair<size_t, UpdateSlice>> slices;
  for (size_t i = 0; i < updates_.size(); ++i) {
    if (!used[i]) continue;
    ++updates_[i];
    const Segment& segment = layout_.segments()[i];
    const Range part = own_part(segment);
    if (part.empty()) continue;
    const bool spared = config_.no_bias_decay && segment.shape.size() < 2;
    UpdateSlice slice{view(gradient, segment, part),
                      view(weights, segment, part),
                      {},
                      updates_[i],
                      scale,
                      spared ? 0 : config_.weight_decay.value_or(0)};
    for (const Buffer<float>& slot : slots_)
      slice.slots.push_back(view(slot.span(), segment, part));
    rule_->apply(lr, slice);
    if (rule_->needs_norms()) slices.emplace_back(i, std::move(slice));
  }
  if (rule_->needs_norms()) {
    const auto squares = norms_.squares({weights, gradient});
    for (const auto& [i, slice] : slices)
      rule_->finish(lr, slice, std::sqrt(squares[0][i]), std::sqrt(squares[1][i]));
  }
  if (const Range own = intersect(layout_.statistics(), shard_); !own.empty()) {
    const std::span<float> statistics = weights.subspan(own.begin - shard_.begin, own.size());
    kernels::add(statistics, gradient.subspan(own.begin - shard_.begin, own.size()), statistics);
  }
  return norm;
}

std::vector<TensorRef> ShardedOptimizer::pieces() const {
  std::vector<TensorRef> pieces;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    for (const Segment& segment : layout_.segments()) {
      const Range part = own_part(segment);
      if (part.empty()) continue;
      pieces.push_back(TensorRef::of_floats(
          piece_prefix(segment, slot_names_[slot]) + std::to_string(part.begin), {part.size()},
          view(slots_[slot].span(), segment, part)));
    }
  }
  return pieces;
}

void ShardedOptimizer::load_pieces(FileSystem& file_system, const std::vector<Path>& files,
                                   bool may_lack) {
  int64_t missing = 0;
  for (const TensorRef& piece : pieces()) missing += element_count(piece.spec.shape);
  for (auto path = files.begin(); path != files.end() && missing > 0; ++path) {
    const SafetensorsReader file(file_system, *path);
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      for (const Segment& segment : layout_.segments()) {
        const Range part = own_part(segment);
        if (part.empty()) continue;
        missing -= read_overlap(file, piece_prefix(segment, slot_names_[slot]), part,
                                view(slots_[slot].span(), segment, part));
      }
    }
  }
  if (missing != 0 && !may_lack) throw Error("its optimizer state does not match the model");
}

Json ShardedOptimizer::save() const {
  Json updates = Json::object();
  for (size_t i = 0; i < updates_.size(); ++i) updates[layout_.segments()[i].name] = updates_[i];
  return {{"updates", updates}};
}

void ShardedOptimizer::restore(const Json& state) {
  for (size_t i = 0; i < updates_.size(); ++i) {
    // One that was frozen has none.
    updates_[i] = count_from_json(state.at("updates").value(layout_.segments()[i].name, Json(0)));
  }
}

}  // namespace stint
