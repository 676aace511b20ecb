#pragma once

#include "draws.hpp"
#include "field.hpp"
#include "stint/device/vector_passes.hpp"
#include "stint/transform/transform_list.hpp"

namespace stint {

/// How many channels a transform that moves no values leaves. Throws InputError if it does not fit.
int64_t channels_after(const Transform& transform, int64_t channels);

/// Applies such a transform.
void recolour(Field& field, const Transform& transform, Draws draws);

/// Takes bytes to the range from 0 to 1.
void divide_by_255(const Field& field);
/// Undoes that.
void round_to_bytes(const Field& field, uint8_t* bytes);

passes::ChannelNorm channel_norm(const Transform& normalize, int64_t channel);

}  // namespace stint
