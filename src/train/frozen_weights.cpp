#include "train/frozen_weights.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/phase.hpp"
#include "base/text.hpp"

namespace stint {

std::string FrozenWeights::digest_of(const TensorRef& tensor) const {
  std::string digest;
  device_.on_host(tensor.bytes, [&](Bytes bytes) { digest = checksum_of(bytes); });
  note_progress();
  return fmt::format("{}:{}", name_of(tensor.spec.dtype), digest);
}

FrozenWeights::Digests FrozenWeights::digests() const {
  Digests all;
  for (const TensorRef& tensor : tensors_) all[tensor.name] = digest_of(tensor);
  return all;
}

void FrozenWeights::take_left_out(const WeightFiles& file, const std::vector<TensorRef>& tensors) {
  const auto differs = [&](const TensorRef& tensor) {
    const auto wanted = file.left_out().find(tensor.name);
    return wanted != file.left_out().end() && wanted->second != digest_of(tensor);
  };
  std::vector<TensorRef> others;
  std::ranges::copy_if(tensors, std::back_inserter(others), differs);
  const std::array bases{file.base(), std::exchange(base_, file.base())};
  for (const std::string& base : bases) {
    if (others.empty() || !leads_anywhere(base)) continue;
    load_some_weights(WeightFiles(base), device_, others);
    std::erase_if(others, std::not_fn(differs));
    if (others.empty()) base_ = base;
  }
  std::vector<std::string> names;
  std::ranges::transform(others, std::back_inserter(names), &TensorRef::name);
  if (names.empty()) return;
  throw InputError(fmt::format(
      "the checkpoint has no frozen weights, under --save-weights trainable, and the model has "
      "other values for {}. {}",
      short_list(names, 4),
      base_.empty() ? "Give the model file that the run started from"
                    : fmt::format("They came from {}, which {}: give that file as --init-weights",
                                  base_, leads_anywhere(base_) ? "has changed" : "is gone")));
}

int64_t FrozenWeights::load(const WeightFiles& file, std::vector<TensorRef> tensors,
                            const std::vector<std::string>& skipped, bool is_checkpoint) {
  // Another run will delete its checkpoint, so nothing may depend on it.
  const bool is_base = !is_checkpoint && !file.is_in_checkpoint() && file.left_out().empty();
  const Digests built = leaves_out_ && !is_base ? digests() : Digests();
  if (!is_base) take_left_out(file, tensors);
  std::erase_if(tensors, [&](const TensorRef& own) { return file.left_out().contains(own.name); });
  const int64_t taken = load_weights(file, device_, tensors, skipped);
  if (!leaves_out_ || is_base) return taken;
  // A weight that has trained, and is frozen only now, is nowhere but in the checkpoints.
  left_out_ = digests();
  std::erase_if(*left_out_, [&](const auto& own) {
    return !file.left_out().contains(own.first) &&
           (!built.contains(own.first) || built.at(own.first) != own.second);
  });
  return taken;
}

Payload FrozenWeights::file_of(std::string name, std::vector<TensorRef> tensors) {
  if (leaves_out_ && !left_out_) left_out_ = digests();
  if (!left_out_ || left_out_->empty())
    return Payload::of_tensors(std::move(name), std::move(tensors), /*must_be_finite=*/true);
  std::erase_if(tensors, [&](const TensorRef& own) { return left_out_->contains(own.name); });
  std::string header =
      safetensors_header(tensors, {{kLeftOutKey, json_text(*left_out_)}, {kBaseKey, base_}});
  return {std::move(name), std::move(header), std::move(tensors), /*must_be_finite=*/true};
}

}  // namespace stint
