#include "backends/libtorch/kernels/winograd.hpp"

#include <utility>

#include "backends/libtorch/kernels/onednn.hpp"
#include "backends/libtorch/kernels/small_product.hpp"

namespace stint::cpu::winograd {
namespace {

constexpr int kTile = 4;
constexpr int kTaps = 3;
constexpr int kPoints = kTile + kTaps - 1;
constexpr int kPlanes = kPoints * kPoints;
/// Channels come in multiples of this, which is also a cache line.
constexpr int64_t kLine = 16;

// The points are 0, ±a, ±b and infinity. These round less than the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

/// The polynomial with these coefficients, at each point.
constexpr auto kEvaluate = []<typename V, size_t kCount>(const std::array<V, kCount>& v) {
  const auto odd = [&](float square) { return kCount == 4 ? v[1] + (square * v.back()) : v[1]; };
  const V even_a = v[0] + (kAA * v[2]);
  const V even_b = v[0] + (kBB * v[2]);
  return std::array{v[0],
                    even_a + (kA * odd(kAA)),
                    even_a - (kA * odd(kAA)),
                    even_b + (kB * odd(kBB)),
                    even_b - (kB * odd(kBB)),
                    v.back()};
};

/// The transpose of kEvaluate.
template <size_t kCount>
constexpr auto kCollect = []<typename V>(const std::array<V, kPoints>& v) {
  const V even_a = v[1] + v[2];
  const V odd_a = v[1] - v[2];
  const V even_b = v[3] + v[4];
  const V odd_b = v[3] - v[4];
  std::array<V, kCount> sums{v[0] + even_a + even_b, (kA * odd_a) + (kB * odd_b),
                             (kAA * even_a) + (kBB * even_b)};
  if constexpr (kCount == 4) sums[3] = (kAA * kA * odd_a) + (kBB * kB * odd_b);
  sums.back() += v[5];
  return sums;
};

/// The transpose of interpolation: sums weighted by each point's Lagrange polynomial.
constexpr auto kInterpolate = []<typename V>(const std::array<V, kPoints>& v) {
  constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
  constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));
  const V even_a = kAtA * (v[4] - (kBB * v[2]));
  const V odd_a = v[3] - (kBB * v[1]);
  const V even_b = kAtB * (v[4] - (kAA * v[2]));
  const V odd_b = v[3] - (kAA * v[1]);
  return std::array{v[0] + ((v[4] - ((kAA + kBB) * v[2])) * (1 / (kAA * kBB))),
                    even_a + (kA * kAtA * odd_a),
                    even_a - (kA * kAtA * odd_a),
                    even_b + (kB * kAtB * odd_b),
                    even_b - (kB * kAtB * odd_b),
                    v[5] - ((kAA + kBB) * v[3]) + (kAA * kBB * v[1])};
};

/// Applies `map` to the columns and then the rows of a square of vectors. `from` and `to` give the
/// address of an element by its number.
template <int kWidth, int kSide, typename Map, typename From, typename To>
void transform(Map map, From from, To to) {
  using Line = std::array<typename Vectors<kWidth>::Floats, kSide>;
  constexpr int kNewSide = std::tuple_size_v<decltype(map(Line()))>;
  std::array<Line, kNewSide> half;
#pragma GCC unroll 6
  for (int j = 0; j < kSide; ++j) {
    Line column;
#pragma GCC unroll 6
    for (int i = 0; i < kSide; ++i) column[i] = load<kWidth>(from((i * kSide) + j));
    const auto mapped = map(column);
#pragma GCC unroll 6
    for (int i = 0; i < kNewSide; ++i) half[i][j] = mapped[i];
  }
  for (int i = 0; i < kNewSide; ++i) {
    const auto mapped = map(half[i]);
#pragma GCC unroll 6
    for (int j = 0; j < kNewSide; ++j) store(to((i * kNewSide) + j), mapped[j]);
  }
}

/// With their channels last.
struct Images {
  Images(const float* values, const std::array<int64_t, 4>& shape)
      : data(const_cast<float*>(values)), channels(shape[1]), height(shape[2]), width(shape[3]) {}

  float* data;
  int64_t channels, height, width;
};

/// A matrix for each pair of points. Gaps keep rows and planes from sharing the cache's sets.
struct Planes {
  Planes(int64_t rows, int64_t columns)
      : stride(columns + (columns % 64 == 0 ? kLine : 0)), plane_size((rows * stride) | kLine) {}

  Matrix operator[](int plane) const { return {data + (plane * plane_size), stride}; }
  int64_t size() const { return kPlanes * plane_size; }
  auto at(int64_t row, int64_t column) const {
    return [first = data + (row * stride) + column, step = plane_size](int plane) {
      return first + (plane * step);
    };
  }

  float* data = nullptr;
  int64_t stride, plane_size;
};

/// The work is cut into strips of output channels, and runs of tiles if there are threads to spare.
struct Job {
  Job(Images from, Images to, Convolution::Pair pad, int64_t samples)
      : in(from),
        out(to),
        padding(pad),
        down(divide_up(out.height, kTile)),
        across(divide_up(out.width, kTile)),
        tiles(samples * down * across),
        strip(std::min<int64_t>(out.channels, is_wide() ? 64 : 128)),
        strips(divide_up(out.channels, strip)),
        block(divide_up(tiles, divide_up(tiles, in.channels >= 256 ? 36 : 24))),
        runs(std::clamp<int64_t>(omp_get_max_threads() / strips, 1, divide_up(tiles, 16))) {}

  /// So many channels that the weights of a usual strip overflow the second cache.
  bool is_wide() const { return in.channels >= 512; }

  Images in, out;
  Convolution::Pair padding;
  int64_t down, across, tiles, strip, strips;
  /// Tiles that are multiplied together.
  int64_t block;
  int64_t runs;
};

struct Scratch {
  explicit Scratch(const Job& job)
      : inputs(job.block, job.in.channels),
        weights(job.in.channels, job.strip),
        outputs(job.block, job.strip),
        pixel(std::max(job.in.channels, job.out.channels)) {}

  int64_t size() const { return inputs.size() + weights.size() + outputs.size() + (2 * pixel); }
  void place(float* room) {
    for (Planes* own : {&inputs, &weights, &outputs})
      own->data = std::exchange(room, room + own->size());
    zeros = room;
    waste = std::fill_n(zeros, pixel, 0.0F);
  }

  Planes inputs, weights, outputs;
  int64_t pixel;
  /// What is read, and what is written, in place of a pixel outside the image.
  float* zeros = nullptr;
  float* waste = nullptr;
};

template <int kWidth>
class StripWorker {
 public:
  StripWorker(const Job& job, const Scratch& scratch, Range channels, Range tiles)
      : job_(job), own_(scratch), channels_(channels), tiles_(tiles) {}

  void correlate(const float* taps, bool flipped, const float* bias) const {
    for_each_weight([&](int64_t row, int64_t k) {
      const auto tap = [&](int n) { return taps + tap_place(flipped ? 8 - n : n, row, k); };
      transform<kWidth, kTaps>(kEvaluate, tap, own_.weights.at(row, k));
    });
    for_each_block([&](Range block) {
      for (int plane = 0; plane < kPlanes; ++plane) {
        SmallProduct<kWidth>{own_.inputs[plane], own_.weights[plane], own_.outputs[plane],
                             block.size(),       job_.in.channels,    channels_.size()}
            .run();
      }
      for_each_output(block, own_.waste, [&](auto pixels, auto planes, int64_t k) {
        transform<kWidth, kPoints>(kCollect<kTile>, planes, pixels);
        for (int n = 0; bias != nullptr && n < kTile * kTile; ++n)
          store(pixels(n), load<kWidth>(pixels(n)) + load<kWidth>(bias + channels_.begin + k));
      });
    });
  }

  void weight_gradient(float* taps) const {
    for_each_block([&](Range block) {
      for_each_output(block, own_.zeros, [&](auto pixels, auto planes, int64_t /*k*/) {
        transform<kWidth, kTile>(kEvaluate, pixels, planes);
      });
      const bool adds = block.begin > tiles_.begin;
      for (int plane = 0; plane < kPlanes; ++plane) {
        SmallProduct<kWidth, true>{own_.inputs[plane],
                                   own_.outputs[plane],
                                   own_.weights[plane],
                                   job_.in.channels,
                                   block.size(),
                                   channels_.size(),
                                   adds}
            .run();
      }
    });
    for_each_weight([&](int64_t row, int64_t k) {
      const auto tap = [&](int n) { return taps + tap_place(n, row, k); };
      transform<kWidth, kPoints>(kCollect<kTaps>, own_.weights.at(row, k), tap);
    });
  }

 private:
  int64_t tap_place(int tap, int64_t row, int64_t k) const {
    return (((tap * job_.in.channels) + row) * job_.out.channels) + channels_.begin + k;
  }

  template <typename Body>
  void for_each_weight(Body body) const {
    for (int64_t row = 0; row < job_.in.channels; ++row) {
      for (int64_t k = 0; k < channels_.size(); k += kWidth) body(row, k);
    }
  }

  template <int kSide>
  std::array<float*, size_t{kSide} * kSide> pixels_of(const Images& images, int64_t tile,
                                                      Convolution::Pair padding,
                                                      float* outside) const {
    const int64_t top = (tile / job_.across % job_.down * kTile) - padding[0];
    const int64_t left = (tile % job_.across * kTile) - padding[1];
    const int64_t first_row = tile / job_.across / job_.down * images.height;
    std::array<float*, size_t{kSide} * kSide> pixels;
    auto next = pixels.begin();
    for (int64_t y = top; y < top + kSide; ++y) {
      for (int64_t x = left; x < left + kSide; ++x) {
        const bool is_inside = y >= 0 && y < images.height && x >= 0 && x < images.width;
        *next++ = is_inside
                      ? images.data + ((((first_row + y) * images.width) + x) * images.channels)
                      : outside;
      }
    }
    return pixels;
  }

  /// Transforms the inputs of each block of tiles, and then calls `body`.
  template <typename Body>
  void for_each_block(Body body) const {
    for (int64_t first = tiles_.begin; first < tiles_.end; first += job_.block) {
      const Range block{first, std::min(first + job_.block, tiles_.end)};
      for (int64_t tile = block.begin; tile < block.end; ++tile) {
        const auto pixels = pixels_of<kPoints>(job_.in, tile, job_.padding, own_.zeros);
        for (int64_t c = 0; c < job_.in.channels; c += kWidth) {
          transform<kWidth, kPoints>(
              kInterpolate, [&](int n) { return pixels[n] + c; }, own_.inputs.at(tile - first, c));
        }
      }
      body(block);
    }
  }

  template <typename Body>
  void for_each_output(Range block, float* outside, Body body) const {
    for (int64_t tile = block.begin; tile < block.end; ++tile) {
      const auto pixels = pixels_of<kTile>(job_.out, tile, {0, 0}, outside);
      for (int64_t k = 0; k < channels_.size(); k += kWidth) {
        body([&, place = channels_.begin + k](int n) { return pixels[n] + place; },
             own_.outputs.at(tile - block.begin, k), k);
      }
    }
  }

  Job job_;
  Scratch own_;
  Range channels_, tiles_;
};

/// Calls `body(worker, run)` for each strip and run.
template <typename Body>
void for_each_strip(const Job& job, Body body) {
  static onednn::Workspace room;
  const int64_t tasks = job.strips * job.runs;
  const int parts = static_cast<int>(std::min<int64_t>(tasks, omp_get_max_threads()));
  auto* all = static_cast<float*>(room.reserve(Scratch(job).size() * parts * sizeof(float)));
  in_wide_parts(tasks, parts, [job, body, all](auto width, int part, Range own) {
    Scratch scratch(job);
    scratch.place(all + (part * scratch.size()));
    for (int64_t task = own.begin; task < own.end; ++task) {
      const int64_t first = task / job.runs * job.strip;
      const Range channels{first, std::min(first + job.strip, job.out.channels)};
      const int64_t run = task % job.runs;
      body(StripWorker<width>(job, scratch, channels, deal(job.tiles, job.runs, run)), run);
    }
  });
}

Job job_of(const Convolution& c, const float* input, const float* output) {
  return {{input, c.input_shape}, {output, c.output_shape()}, c.padding, c.input_shape[0]};
}

void correlate(const Job& job, const float* taps, bool flipped, const float* bias) {
  for_each_strip(job, [=](const auto& worker, int64_t) { worker.correlate(taps, flipped, bias); });
}

}  // namespace

bool suits(const Convolution& c) {
  constexpr Convolution::Pair kOnes{1, 1};
  const auto [outputs, inputs, height, width] = c.weight_shape;
  if (c.type != Real::kFloat32 || height != kTaps || width != kTaps || c.stride != kOnes ||
      c.dilation != kOnes || c.groups != 1 || inputs % kLine != 0 || outputs % kLine != 0)
    return false;
  const Job job = job_of(c, nullptr, nullptr);
  return floats_per_register() >= kVector && std::min(inputs, outputs) >= 2 * kLine &&
         std::min(job.out.height, job.out.width) >= 7 && job.tiles >= (job.is_wide() ? 32 : 16);
}

void forward(const Convolution& convolution, const float* input, const float* taps,
             const float* bias, float* output) {
  correlate(job_of(convolution, input, output), taps, /*flipped=*/false, bias);
}

void input_gradient(const Convolution& convolution, const float* gradient, const float* taps,
                    float* result) {
  const Job job = job_of(convolution, result, gradient);
  const Convolution::Pair padding{kTaps - 1 - job.padding[0], kTaps - 1 - job.padding[1]};
  correlate({job.out, job.in, padding, convolution.input_shape[0]}, taps, /*flipped=*/true,
            nullptr);
}

void weight_gradient(const Convolution& convolution, const float* gradient, const float* input,
                     float* taps) {
  static onednn::Workspace room;
  const Job job = job_of(convolution, input, gradient);
  const int64_t size = job.in.channels * job.out.channels * kTaps * kTaps;
  auto* others = static_cast<float*>(room.reserve((job.runs - 1) * size * sizeof(float)));
  for_each_strip(job, [=](const auto& worker, int64_t run) {
    worker.weight_gradient(run == 0 ? taps : others + ((run - 1) * size));
  });
  for (int64_t run = 1; run < job.runs; ++run)
    for_each_element(size,
                     [taps, own = others + ((run - 1) * size)](int64_t i) { taps[i] += own[i]; });
}

}  // namespace stint::cpu::winograd
