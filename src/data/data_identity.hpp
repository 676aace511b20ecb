#pragma once

#include <optional>
#include <string>

#include "base/checksum.hpp"
#include "base/json.hpp"
#include "data/source.hpp"

namespace stint {

/// Version 3 keeps what was guessed about the data.
inline constexpr int kIdentityVersion = 3;

/// Whether a run began before the guesses were kept.
bool is_from_release(const Json& identity);

/// Version 1 hashed integer inputs as float32. Where the types have changed since the last launch,
/// a shard also gets that hash as its "float_digest", to compare with.
void add_inputs_as_floats(Checksum& digest, const Schema& schema, const WholeSample& sample);

/// Hashes values as float32, so that the loss that they are read for makes no difference.
void add_as_floats(Checksum& digest, DType dtype, Bytes values);

/// What a change to a setting explains in the data's identity. These are bits of one word.
enum Leeway : uint32_t {
  kOtherInputs = 1U << 0U,
  kOtherTargets = 1U << 1U,
  /// The same values, read as another type.
  kOtherTargetType = 1U << 2U,
  /// Fewer or more of the same rows.
  kOtherLength = 1U << 3U,
  kOtherChunks = 1U << 4U,
  /// Validation data came or went.
  kOtherSides = 1U << 5U,
  /// The first two are for the training data, for the validation data, or for both.
  kInTraining = 1U << 6U,
  kInValidation = 1U << 7U,
};

/// Says how one side, "training" or "validation", differs between two values of RunData::identity.
/// Nothing if it is the same data, but for what the changed settings explain.
std::optional<std::string> data_difference(const Json& before, const Json& now,
                                           const std::string& side,
                                           const std::vector<uint32_t>& leeways = {});

}  // namespace stint
