#pragma once

#include "stint/formats/image.hpp"

namespace stint {

Image decode_jpeg(Bytes encoded);
Image decode_png(Bytes encoded);

}  // namespace stint
