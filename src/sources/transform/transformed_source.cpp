#include "sources/transform/transformed_source.hpp"

#include <fmt/format.h>

namespace stint {

void TransformedSource::draw(int64_t row, uint64_t key, FieldBuffers into) const {
  const StoredSample sample = stored_->open(row);
  try {
    pipeline_.run(sample, key, into);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", stored_->name_of(row), error.what()));
  }
}

}  // namespace stint
