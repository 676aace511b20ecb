#include "stint/device/finite.hpp"

#include "stint/device/elementwise.hpp"
#include "stint/device/vectorised.hpp"

namespace stint {

bool all_finite(std::span<const float> values) {
  return vectorised([values] {
    uint32_t bad = 0;
    for (const float value : values) bad |= is_finite(value) ? 0 : 1;
    return bad == 0;
  });
}

}  // namespace stint
