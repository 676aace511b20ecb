#include <fmt/format.h>

#include <algorithm>

#include "sources/transform/transformed_source.hpp"

namespace stint {

TransformedSource::TransformedSource(std::shared_ptr<const Source> stored, TransformList transforms,
                                     Channels channels)
    : Source(*stored),
      stored_(std::move(stored)),
      pipeline_(std::move(transforms), channels, schema_.input(), schema_.target()) {
  schema_.input() = pipeline_.input();
  schema_.fields.front().is_integer = false;
  schema_.target() = pipeline_.target();
}

void TransformedSource::leave_norms_to_device() {
  schema_.device_norms = pipeline_.last_norms();
  pipeline_.give_bytes();
  schema_.input() = pipeline_.input();
}

/// Transforms are for the first input. The others are copied as they are.
StoredSample TransformedSource::open_first(int64_t row, FieldBuffers into) const {
  if (schema_.inputs().size() == 1) return stored_->open(row);
  const auto sample = std::make_shared<WholeSample>(*stored_, row);
  for (size_t i = 1; i < schema_.inputs().size(); ++i)
    std::ranges::copy(sample->fields[i], into[i].begin());
  return stored_sample(stored_->schema(), sample);
}

void TransformedSource::draw(int64_t row, uint64_t key, FieldBuffers into) const {
  const StoredSample sample = open_first(row, into);
  try {
    pipeline_.run(sample, key, into.front(), into.back());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", stored_->name_of(row), error.what()));
  }
}

}  // namespace stint
