#include "base/checksum.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <new>

namespace stint {

Checksum::Checksum() : state_(XXH3_createState(), [](XXH3_state_s* own) { XXH3_freeState(own); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Checksum::add(Bytes bytes) { XXH3_128bits_update(state_.get(), bytes.data(), bytes.size()); }

std::string Checksum::hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

uint64_t Checksum::short_form() const { return XXH3_128bits_digest(state_.get()).high64; }

std::string checksum_of(Bytes bytes) {
  Checksum checksum;
  checksum.add(bytes);
  return checksum.hex();
}

}  // namespace stint
