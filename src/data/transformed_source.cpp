#include "stint/data/transformed_source.hpp"

#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint {

TransformedSource::TransformedSource(std::shared_ptr<const Source> stored, TransformList transforms,
                                     Channels channels)
    : stored_(std::move(stored)),
      pipeline_(std::move(transforms), channels, stored_->info().input, stored_->info().target),
      info_{stored_->info().rows, pipeline_.input(), pipeline_.target(), stored_->info().classes} {}

void TransformedSource::draw(int64_t row, uint64_t key, std::span<std::byte> input,
                             std::span<std::byte> target) const {
  const StoredSample sample = stored_->open(row);
  try {
    pipeline_.run(sample, key, input, target);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", stored_->name_of(row), error.what()));
  }
}

}  // namespace stint
