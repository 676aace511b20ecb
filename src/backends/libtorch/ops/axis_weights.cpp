#include "backends/libtorch/ops/axis_weights.hpp"

#include <ATen/ATen.h>

#include <cmath>
#include <map>

#include "base/range.hpp"

namespace stint::ops {
namespace {

struct Tap {
  int64_t place;
  float weight;
};

using Taps = std::vector<Tap>;

struct AxisSizes {
  int64_t inputs;
  int64_t outputs;
};

/// Keys' cubic convolution kernel.
float cubic_weight(float distance, float a) {
  const float x = std::abs(distance);
  if (x < 1) return ((((a + 2) * x) - (a + 3)) * x * x) + 1;
  return x < 2 ? a * ((((x - 5) * x + 8) * x) - 4) : 0;
}

Taps even_taps(Range places, int64_t divisor) {
  Taps taps;
  for (int64_t i = places.begin; i < places.end; ++i)
    taps.push_back({i, 1 / static_cast<float>(divisor)});
  return taps;
}

Taps antialiased_taps(bool cubic, float step, int64_t inputs, float output) {
  const float width = std::max(step, 1.0F);
  const float reach = (cubic ? 2.0F : 1.0F) * width;
  const float centre = step * (output + 0.5F);
  const auto nearest = [](float x) { return static_cast<int64_t>(std::floor(x + 0.5F)); };
  const Range places = intersect({0, inputs}, {nearest(centre - reach), nearest(centre + reach)});
  Taps taps;
  float total = 0;
  for (int64_t i = places.begin; i < places.end; ++i) {
    const float distance = (static_cast<float>(i) + 0.5F - centre) / width;
    taps.push_back(
        {i, cubic ? cubic_weight(distance, -0.5F) : std::max(0.0F, 1 - std::abs(distance))});
    total += taps.back().weight;
  }
  for (Tap& tap : taps) tap.weight /= total != 0 ? total : 1;
  return taps;
}

/// In float, as PyTorch works out the places.
Taps taps_of(const Resize& resize, AxisSizes sizes, int64_t output) {
  const auto ratio = [](int64_t a, int64_t b) {
    return b > 0 ? static_cast<float>(a) / static_cast<float>(b) : 0;
  };
  float step = resize.factor > 0 ? static_cast<float>(1 / resize.factor)
                                 : ratio(sizes.inputs, sizes.outputs);
  if (resize.align_corners) step = ratio(sizes.inputs - 1, sizes.outputs - 1);
  const auto own = static_cast<float>(output);
  if (resize.antialias) return antialiased_taps(resize.cubic, step, sizes.inputs, own);

  const float source = resize.align_corners ? step * own : (step * (own + 0.5F)) - 0.5F;
  const auto below = static_cast<int64_t>(std::floor(source));
  const int64_t reach = resize.cubic ? 2 : 1;
  Taps taps;
  for (int64_t i = below - reach + 1; i <= below + reach; ++i) {
    const float distance = std::abs(static_cast<float>(i) - source);
    taps.push_back({std::clamp<int64_t>(i, 0, sizes.inputs - 1),
                    resize.cubic ? cubic_weight(distance, -0.75F) : 1 - distance});
  }
  return taps;
}

Taps taps_of(AdaptiveAverage /*average*/, AxisSizes sizes, int64_t output) {
  const Range places{output * sizes.inputs / sizes.outputs,
                     divide_up((output + 1) * sizes.inputs, sizes.outputs)};
  return even_taps(places, places.size());
}

Taps taps_of(const WindowAverage& window, AxisSizes sizes, int64_t output) {
  const int64_t begin = (output * window.stride) - window.padding;
  const Range padded{begin, std::min(begin + window.length, sizes.inputs + window.padding)};
  const Range places = intersect(padded, {0, sizes.inputs});
  const int64_t count = window.counts_padding ? padded.size() : places.size();
  return even_taps(places, window.divisor != 0 ? window.divisor : count);
}

/// For each input, the outputs that it fed and its weights in them. Rows are filled up with zeros.
struct GatherTable {
  at::Tensor outputs;
  at::Tensor weights;
};

GatherTable make_gather_table(const AxisWeights& weights, AxisSizes sizes, at::Device device) {
  std::vector<Taps> fed(sizes.inputs);
  for (int64_t output = 0; output < sizes.outputs; ++output) {
    const auto taps = [&](const auto& kind) { return taps_of(kind, sizes, output); };
    for (const auto [input, weight] : std::visit(taps, weights)) {
      if (fed[input].empty() || fed[input].back().place != output)
        fed[input].push_back({output, 0});
      fed[input].back().weight += weight;
    }
  }
  int64_t width = 1;
  for (const Taps& taps : fed) width = std::max(width, std::ssize(taps));
  const GatherTable table{at::zeros({sizes.inputs * width}, at::kLong),
                          at::zeros({sizes.inputs, width}, at::kFloat)};
  for (int64_t input = 0; input < sizes.inputs; ++input) {
    for (int64_t at = input * width; const Tap& tap : fed[input]) {
      table.outputs.data_ptr<int64_t>()[at] = tap.place;
      table.weights.data_ptr<float>()[at++] = tap.weight;
    }
  }
  return {table.outputs.to(device), table.weights.to(device)};
}

/// Cached, because copying a table to the GPU blocks the host until the GPU is idle.
const GatherTable& gather_table(const AxisWeights& weights, AxisSizes sizes, at::Device device) {
  constexpr size_t kMostTables = 1024;
  // Never destroyed, since the GPU's runtime may end first.
  static auto& tables = *new std::map<std::tuple<AxisWeights, int64_t, int64_t>, GatherTable>;
  const std::tuple key{weights, sizes.inputs, sizes.outputs};
  if (const auto found = tables.find(key); found != tables.end()) return found->second;
  if (tables.size() == kMostTables) tables.clear();
  return tables.emplace(key, make_gather_table(weights, sizes, device)).first->second;
}

}  // namespace

at::Tensor input_gradient(const at::Tensor& gradient, int64_t axis, int64_t inputs,
                          const AxisWeights& weights) {
  const GatherTable& table =
      gather_table(weights, {inputs, gradient.size(axis)}, gradient.device());
  std::vector<int64_t> shape = table.weights.sizes().vec();
  shape.resize(gradient.dim() - axis + 1, 1);
  const at::Tensor taken =
      gradient.index_select(axis, table.outputs).unflatten(axis, table.weights.sizes());
  return (taken * table.weights.view(shape)).sum(axis + 1);
}

}  // namespace stint::ops
