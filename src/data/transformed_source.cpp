#include "stint/data/transformed_source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {

TransformedSource::TransformedSource(std::shared_ptr<const Source> stored, TransformList transforms,
                                     Channels channels)
    : stored_(std::move(stored)),
      pipeline_(std::move(transforms), channels, stored_->info().input, stored_->info().target),
      info_(stored_->info()) {
  info_.input = pipeline_.input();
  info_.target = pipeline_.target();
  if (!info_.whole_inputs.empty()) info_.whole_inputs.front() = false;
}

void TransformedSource::leave_norms_to_device() {
  info_.device_norms = pipeline_.last_norms();
  pipeline_.give_bytes();
  info_.input = pipeline_.input();
}

/// Transforms are for the first input. The others pass by.
StoredSample TransformedSource::open_first(int64_t row, std::span<std::byte> others) const {
  const SourceInfo& stored = stored_->info();
  if (others.empty()) return stored_->open(row);
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(stored.input_bytes() + stored.target.bytes());
  const std::span inputs = std::span(*bytes).first(stored.input_bytes());
  const std::span target = std::span(*bytes).subspan(inputs.size());
  stored_->read(row, inputs, target);
  std::ranges::copy(inputs.last(others.size()), others.begin());
  return {stored.input.shape,
          parts_of(stored.input.shape, inputs.first(stored.input.bytes()), bytes),
          parts_of(stored.target.shape, target, bytes)};
}

void TransformedSource::draw(int64_t row, uint64_t key, std::span<std::byte> input,
                             std::span<std::byte> target) const {
  const StoredSample sample = open_first(row, input.subspan(info_.input.bytes()));
  try {
    pipeline_.run(sample, key, input, target);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", stored_->name_of(row), error.what()));
  }
}

}  // namespace stint
