#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "device/vectorised.hpp"
#include "sources/transform/raster.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

using Kind = Transform::Kind;

inline float smaller(float a, float b) { return a < b ? a : b; }
inline float larger(float a, float b) { return a > b ? a : b; }
inline float in_unit(float x) { return smaller(larger(x, 0), 1); }
inline float grey_of(float r, float g, float b) {
  return (0.2989F * r) + (0.587F * g) + (0.114F * b);
}

void standardise(float* values, size_t count, float mean, float deviation) {
  vectorised([=] {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) values[i] = (values[i] - mean) / deviation;
  });
}

/// Moves values away from `base` by a factor.
void stretch(float* values, size_t count, float base, float factor) {
  vectorised([=] {
    const float offset = (1 - factor) * base;
#pragma omp simd
    for (size_t i = 0; i < count; ++i) values[i] = in_unit((factor * values[i]) + offset);
  });
}

/// The order of the additions is fixed, whatever the width of the vectors.
float mean_of(const float* values, size_t count) {
  return vectorised([=] {
    constexpr size_t kLanes = 16;
    std::array<double, kLanes> sums{};
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += values[i + lane];
    }
    for (; i < count; ++i) sums[0] += values[i];
    return static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0) /
                              static_cast<double>(count));
  });
}

void saturate(float* r, float* g, float* b, size_t count, float factor) {
  vectorised([=] {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      const float offset = (1 - factor) * grey_of(r[i], g[i], b[i]);
      r[i] = in_unit((factor * r[i]) + offset);
      g[i] = in_unit((factor * g[i]) + offset);
      b[i] = in_unit((factor * b[i]) + offset);
    }
  });
}

/// How far a channel lies below the brightest, as a share of the chroma. `from_own` is the way from
/// the channel's own hue, in sixths of a turn, of which there are at most 8.
inline float dip(float from_own) {
  const float way = std::abs(from_own);
  return in_unit(smaller(way, std::abs(6 - way)) - 1);
}

void turn_hue(float* r, float* g, float* b, size_t count, float turns) {
  vectorised([=] {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      const float red = r[i];
      const float green = g[i];
      const float blue = b[i];
      const float top = larger(red, larger(green, blue));
      const float bottom = smaller(red, smaller(green, blue));
      const float chroma = top - bottom;
      // Without a case for each sixth, so that it is vectorised. From red to cyan, the higher of
      // green and blue rises, then red falls, then the lower rises. Which is higher gives the
      // direction.
      const float way = ((green - bottom) + (top - red) + (blue - bottom)) / (chroma + 1e-30F);
      const float hue = std::copysign(way, green - blue) + (6 * turns);
      r[i] = top - (chroma * dip(hue));
      g[i] = top - (chroma * dip(hue - 2));
      b[i] = top - (chroma * dip(hue + 2));
    }
  });
}

float mean_grey(const Raster& raster) {
  const auto mean = [&](int channel) {
    return mean_of(raster.plane(channel).data(), raster.plane(channel).size());
  };
  return raster.channels() == 1 ? mean(0) : grey_of(mean(0), mean(1), mean(2));
}

void jitter(const Raster& raster, const Transform& transform, Draws& draws) {
  enum Change : int { kBrightness, kContrast, kSaturation, kHue };
  std::array order{kBrightness, kContrast, kSaturation, kHue};
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[draws.below(i)]);
  for (const Change change : order) {
    std::vector<double> ends = transform.arguments[change];
    if (ends == std::vector{0.0}) continue;
    if (ends.size() == 1) {
      ends = change == kHue ? std::vector{-ends[0], ends[0]}
                            : std::vector{std::max(0.0, 1 - ends[0]), 1 + ends[0]};
    }
    const auto amount = static_cast<float>(draws.uniform(ends[0], ends[1]));
    if (change <= kContrast) {
      stretch(raster.values().data(), raster.values().size(),
              change == kContrast ? mean_grey(raster) : 0, amount);
    } else if (raster.channels() == 3) {
      (change == kHue ? turn_hue : saturate)(raster.plane(0).data(), raster.plane(1).data(),
                                             raster.plane(2).data(), raster.plane(0).size(),
                                             amount);
    }
  }
}

Raster to_grey(const Raster& raster) {
  Raster grey(1, raster.spatial());
  for (size_t i = 0; i < grey.values().size(); ++i)
    grey.values()[i] = grey_of(raster.plane(0)[i], raster.plane(1)[i], raster.plane(2)[i]);
  return grey;
}

}  // namespace

int64_t channels_after(const Transform& transform, int64_t channels) {
  bool fits = channels == 1 || channels == 3 || transform.kind == Kind::kScale;
  if (transform.kind == Kind::kNormalize) {
    fits = std::ranges::all_of(transform.arguments, [&](const std::vector<double>& values) {
      return values.size() == 1 || std::ssize(values) == channels;
    });
  }
  if (fits) return transform.kind == Kind::kGrayscale ? 1 : channels;
  throw InputError(fmt::format("{} does not fit a sample of {}", transform.text(),
                               counted(channels, "channel")));
}

kernels::ChannelNorm channel_norm(const Transform& normalize, int64_t channel) {
  const auto own = [&](const std::vector<double>& values) {
    return static_cast<float>(values[values.size() == 1 ? 0 : channel]);
  };
  return {own(normalize.arguments[0]), own(normalize.arguments[1])};
}

void recolour(Raster& raster, const Transform& transform, Draws draws) {
  if (transform.kind == Kind::kColorJitter) {
    jitter(raster, transform, draws);
  } else if (transform.kind == Kind::kGrayscale) {
    if (raster.channels() == 3) raster = to_grey(raster);
  } else if (transform.kind == Kind::kScale) {
    const auto factor = static_cast<float>(transform.arguments[0][0]);
    for (float& value : raster.values()) value *= factor;
  } else {
    for (int64_t channel = 0; channel < raster.channels(); ++channel) {
      const auto [mean, deviation] = channel_norm(transform, channel);
      standardise(raster.plane(channel).data(), raster.plane(channel).size(), mean, deviation);
    }
  }
}

void divide(const Raster& raster, float divisor) {
  standardise(raster.values().data(), raster.values().size(), 0, divisor);
}

void round_to_bytes(const Raster& raster, uint8_t* bytes) {
  vectorised([values = raster.values().data(), count = raster.values().size(), bytes] {
    // Adding this leaves a float no bits after the point.
    constexpr float kRounder = 0x1p23F;
#pragma omp simd
    for (size_t i = 0; i < count; ++i)
      bytes[i] = static_cast<uint8_t>(((in_unit(values[i]) * 255) + kRounder) - kRounder);
  });
}

}  // namespace stint
