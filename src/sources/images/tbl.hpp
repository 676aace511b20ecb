#pragma once

#include <functional>
#include <string_view>

#include "sources/images/image.hpp"
#include "sources/images/listing.hpp"

/// TurboLoader's TBL version 2: a header, an index, the images, and optional JSON for each.
namespace stint {

/// The version follows in one byte.
inline constexpr std::string_view kTblSignature = "TBL";

/// Checks every size and offset against the file before it allocates. Throws InputError, whose
/// message begins with `name`.
Listing list_tbl(const ReadableFile& file, const std::string& name,
                 const std::function<void()>& poll);

/// Undoes whatever wrapping the place names, checks the CRC, and decodes. Throws BadSample.
Image decode_stored_image(const ImagePlace& place, Bytes stored, Pixels pixels = Pixels::kRgb);

}  // namespace stint
