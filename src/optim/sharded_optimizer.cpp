#include "stint/optim/sharded_optimizer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "stint/base/error.hpp"
#include "stint/base/text.hpp"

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

ShardedOptimizer::ShardedOptimizer(const OptimizerConfig& config, FlatLayout layout, Range shard)
    : rule_(make_update_rule(config)),
      layout_(std::move(layout)),
      shard_(shard),
      slot_names_(rule_->slots()),
      updates_(layout_.segments().size()) {
  while (slots_.size() < slot_names_.size()) slots_.emplace_back(shard.size());
}

Range ShardedOptimizer::own_part(const Segment& segment) const {
  const Range both = intersect(segment.elements, shard_);
  return {both.begin - segment.elements.begin, both.end - segment.elements.begin};
}

void ShardedOptimizer::update(double lr, std::span<const float> gradient, std::span<float> weights,
                              const std::vector<bool>& used) {
  for (size_t i = 0; i < updates_.size(); ++i) {
    if (!used[i]) continue;
    ++updates_[i];
    const Segment& segment = layout_.segments()[i];
    const Range part = own_part(segment);
    if (part.empty()) continue;
    UpdateSlice slice{view(gradient, segment, part), view(weights, segment, part), {}, updates_[i]};
    for (const Buffer<float>& slot : slots_)
      slice.slots.push_back(view(slot.span(), segment, part));
    rule_->apply(lr, slice);
  }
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
    updates_[i] = count_from_json(state.at("updates").at(layout_.segments()[i].name));
  }
}

}  // namespace stint
