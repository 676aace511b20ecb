#pragma once

#include <optional>
#include <string>

#include "base/checksum.hpp"
#include "base/json.hpp"
#include "data/source.hpp"

namespace stint {

inline constexpr int kIdentityVersion = 2;

/// Version 1 hashed integer inputs as float32. Where the types have changed since the last launch,
/// a shard also gets that hash as its "float_digest", to compare with.
void add_inputs_as_floats(Checksum& digest, const Schema& schema, const WholeSample& sample);

/// Says how two values of RunData::identity differ. Nothing if they describe the same data.
std::optional<std::string> data_difference(const Json& before, const Json& now);

}  // namespace stint
