#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/keyed_random.hpp"
#include "sources/program_sources.hpp"

namespace stint {
namespace {

constexpr int64_t kFeatures = 784;
constexpr size_t kLevels = 4096;

/// The normal distribution's quantiles at the middles of equally likely intervals.
std::array<float, kLevels> normal_quantiles() {
  std::array<float, kLevels> quantiles{};
  for (size_t level = 0; level < kLevels; ++level) {
    const double share = (static_cast<double>(level) + 0.5) / kLevels;
    double x = 0;
    for (int halving = 0; halving < 32; ++halving) {
      const double step = std::ldexp(4.0, -halving);
      x += std::erfc(-x / std::numbers::sqrt2) / 2 < share ? step : -step;
    }
    quantiles[level] = static_cast<float>(x);
  }
  return quantiles;
}

class SyntheticSource final : public Source {
 public:
  SyntheticSource(int64_t rows, int64_t classes, TargetKind kind, int stream)
      : Source(rows, {{{"x", {DType::kFloat32, {kFeatures}}},
                       {"y", {kind != TargetKind::kReal ? DType::kInt64 : DType::kFloat32, {}}}},
                      kind != TargetKind::kReal ? classes : 0}),
        labels_(classes),
        stream_(stream) {}

  void read(int64_t row, FieldBuffers into) const override {
    const uint64_t key = make_key(Purpose::kSyntheticData, stream_, row);
    std::array<float, kFeatures> values{};
    for (size_t first = 0; first < values.size(); first += 4) {
      const uint64_t bits = random_at(key, first);
      for (size_t i = 0; i < 4; ++i) values[first + i] = quantiles_[(bits >> (16 * i)) % kLevels];
    }
    std::memcpy(into[0].data(), values.data(), into[0].size());
    const auto label = static_cast<int64_t>(random_at(key, kFeatures) % labels_);
    const auto real = static_cast<float>(label);
    std::memcpy(into[1].data(), schema_.classes > 0 ? static_cast<const void*>(&label) : &real,
                into[1].size());
  }

 private:
  int64_t labels_;
  int stream_;
  std::array<float, kLevels> quantiles_ = normal_quantiles();
};

}  // namespace

DataSide synthetic_side(int64_t rows, int stream, const DataRequest& run) {
  constexpr int64_t kClasses = 10;
  const auto source = std::make_shared<SyntheticSource>(
      rows, run.config.num_classes.value_or(kClasses), run.kind, stream);
  return {rows,
          source->schema(),
          source,
          {{"rows", "synthetic"},
           {"shards", {{{"name", kSyntheticPath}, {"rows", rows}, {"digest", ""}}}}}};
}

}  // namespace stint
