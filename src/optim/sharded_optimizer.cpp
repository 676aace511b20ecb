#include "optim/sharded_optimizer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Appends what the shard has of one tensor.
void add_own_parts(Range elements, int64_t tensor, const std::vector<Range>& shard,
                   std::vector<kernels::OwnedRange>& parts) {
  int64_t own_begin = 0;
  for (const Range piece : shard) {
    if (const Range both = intersect(elements, piece); !both.empty())
      parts.push_back({both, own_begin + both.begin - piece.begin, tensor});
    own_begin += piece.size();
  }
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

ShardedOptimizer::ShardedOptimizer(Device& device, const OptimizerConfig& config, FlatLayout layout,
                                   const std::vector<Range>& shard, MergeWords merge)
    : device_(device),
      config_(with_defaults(config)),
      layout_(std::move(layout)),
      clipped_scale_(device.buffer<float>(1)),
      slot_names_(slot_names(config_)),
      updates_(layout_.segments().size()),
      steps_(updates_.size() + 1, {.rule = kernels::TensorStep::Rule::kAdd}),
      uploader_(device, static_cast<int64_t>(std::span(steps_).size_bytes())) {
  for (int64_t i = 0; i < std::ssize(updates_); ++i)
    add_own_parts(layout_.segments()[i].elements, i, shard, parts_);
  std::vector<kernels::OwnedRange> all = parts_;
  add_own_parts(layout_.statistics(), std::ssize(updates_), shard, all);
  ranges_ = device.buffer_of(split_ranges(all, kernels::kChunk));
  if (clips() || config_.name == "lamb") norms_.emplace(device, layout_, parts_, std::move(merge));
  int64_t own = 0;
  for (const Range piece : shard) own += piece.size();
  while (slots_.size() < slot_names_.size()) slots_.push_back(device.buffer<float>(own));
}

const kernels::TensorStep* ShardedOptimizer::send_steps(const UpdateRequest& request,
                                                        const std::vector<bool>& used) {
  for (size_t i = 0; i < updates_.size(); ++i) {
    steps_[i] = {};
    if (!used[i]) continue;
    if (request.groups != nullptr) {
      if (const int group = request.groups->group_of[i]; group >= 0) {
        const auto& [config, lr] = request.groups->groups[group];
        steps_[i] = tensor_step(config, lr, updates_[i] + 1, config.weight_decay.value_or(0));
      }
      continue;
    }
    const bool spared = config_.no_bias_decay && layout_.segments()[i].shape.size() < 2;
    const double decay = spared ? 0 : config_.weight_decay.value_or(0);
    steps_[i] = tensor_step(config_, request.lr, updates_[i] + 1, decay);
  }
  uploader_.send(std::as_writable_bytes(std::span(steps_)));
  return reinterpret_cast<const kernels::TensorStep*>(uploader_.take());
}

void ShardedOptimizer::update(const UpdateRequest& request, const std::vector<bool>& used) {
  const int64_t tensors = std::ssize(updates_);
  const double unscale = 1 / request.loss_scale;
  const kernels::UpdateTarget target{
      ranges_.data(), ranges_.size(),          send_steps(request, used),
      request.skip,   request.gradient.data(), request.weights.data()};
  kernels::Update kernel{target, {}, static_cast<float>(unscale), nullptr, request.factors};
  for (size_t slot = 0; slot < slots_.size(); ++slot) kernel.slots[slot] = slots_[slot].data();
  if (norms_ && config_.clip_grad_norm) {
    device_.run(kernels::ClipScale{norms_->squares({request.gradient}).data(), tensors, unscale,
                                   *config_.clip_grad_norm, request.gradient_norm,
                                   clipped_scale_.data(), request.factors});
    kernel.clipped_scale = clipped_scale_.data();
  }
  device_.run(kernel);
  if (norms_ && config_.name == "lamb") {
    const double* squares = norms_->squares({request.weights, request.gradient}).data();
    device_.run(kernels::LambFinish{target, request.lr, squares, squares + tensors});
  }
}

void ShardedOptimizer::count_update(const std::vector<bool>& used) {
  for (size_t i = 0; i < updates_.size(); ++i) updates_[i] += used[i] ? 1 : 0;
}

std::vector<ShardedOptimizer::Piece> ShardedOptimizer::pieces_of(size_t slot) const {
  std::vector<Piece> pieces;
  for (const auto& [elements, own_begin, tensor] : parts_) {
    const Segment& segment = layout_.segments()[tensor];
    const int64_t first = elements.begin - segment.elements.begin;
    pieces.push_back({fmt::format("{}:{}:", segment.name, slot_names_[slot]),
                      {first, first + elements.size()},
                      {own_begin, own_begin + elements.size()}});
  }
  return pieces;
}

std::vector<TensorRef> ShardedOptimizer::pieces() const {
  std::vector<TensorRef> tensors;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    for (const auto& [prefix, elements, own] : pieces_of(slot)) {
      tensors.push_back(TensorRef::of_floats(prefix + std::to_string(elements.begin), {own.size()},
                                             part_of(slots_[slot].span(), own)));
    }
  }
  return tensors;
}

void ShardedOptimizer::load_pieces(FileSystem& file_system, const std::vector<Path>& files,
                                   bool may_lack) {
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    const std::vector<Piece> wanted = pieces_of(slot);
    int64_t missing = 0;
    for (const Piece& piece : wanted) missing += piece.own.size();
    device_.on_host(std::as_writable_bytes(slots_[slot].span()), [&](std::span<std::byte> bytes) {
      const std::span<float> state = TensorRef{{}, {}, bytes}.floats();
      for (auto path = files.begin(); path != files.end() && missing > 0; ++path) {
        const SafetensorsReader file(file_system, *path);
        for (const auto& [prefix, elements, own] : wanted)
          missing -= read_overlap(file, prefix, elements, part_of(state, own));
      }
    });
    if (missing != 0 && !may_lack) throw Error("its optimizer state does not match the model");
  }
}

Json ShardedOptimizer::save() const {
  Json updates = Json::object();
  for (size_t i = 0; i < updates_.size(); ++i)
    append_field(updates, layout_.segments()[i].name, updates_[i]);
  return {{"updates", updates}};
}

void ShardedOptimizer::restore(const Json& state) {
  std::map<std::string, int64_t> saved;
  for (const auto& item : state.at("updates").items())
    saved[item.key()] = count_from_json(item.value());
  // A parameter that was frozen has no saved count.
  for (size_t i = 0; i < updates_.size(); ++i) updates_[i] = saved[layout_.segments()[i].name];
}

}  // namespace stint
