// Each operator against libtorch's own in float64: the result, and the gradient of every input.

#include "backends/libtorch/ops/ops.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include <random>

#include "backends/libtorch/kernels/activation.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "base/keyed_random.hpp"

namespace stint {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Operator = std::function<Tensor(const Tensors&)>;

/// The result, and then the gradients of a fixed weighted sum of it.
Tensors run_both_ways(const Operator& run, const Tensors& values, bool exact) {
  Tensors inputs;
  for (const Tensor& value : values)
    inputs.push_back((exact ? value.to(at::kDouble) : value).detach().requires_grad_());
  at::manual_seed(1);
  const Tensor output = run(inputs);
  const Tensor weights = at::arange(output.numel()).sin().to(at::kBFloat16).view(output.sizes());
  Tensors results = torch::autograd::grad({output}, inputs, {weights.to(output.dtype())});
  results.insert(results.begin(), output.detach());
  return results;
}

void expect_near(const Tensor& got, const Tensor& expected, double tolerance) {
  ASSERT_EQ(got.sizes(), expected.sizes());
  EXPECT_LE((got - expected).norm().item<double>(),
            (tolerance * expected.norm().item<double>()) + 1e-5);
}

/// `own` must end in this function of Stint's, or the test would compare libtorch with itself.
void expect_alike(const char* function, const Operator& own, const Operator& reference,
                  const Tensors& values, double tolerance = 1e-5) {
  const auto checked = [&](const Tensors& inputs) {
    Tensor output = own(inputs);
    EXPECT_NE(output.grad_fn()->name().find(function), std::string::npos)
        << output.grad_fn()->name();
    return output;
  };
  const Tensors expected = run_both_ways(reference, values, /*exact=*/true);
  for (const int threads : {3, 1}) {
    at::set_num_threads(threads);
    const Tensors got = run_both_ways(checked, values, /*exact=*/false);
    const Tensors again = run_both_ways(own, values, /*exact=*/false);
    for (size_t i = 0; i < got.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "result " << i << " for " << values[0].sizes());
      expect_near(got[i], expected[i], tolerance);
      EXPECT_TRUE(got[i].equal(again[i]));
    }
  }
}

class Ops : public testing::Test {
  void SetUp() override { at::manual_seed(0); }
};

TEST_F(Ops, LinearTakesRowsInAnyOrder) {
  for (const Tensor& x :
       {at::randn({7}), at::randn({1, 1}), at::randn({33, 70}), at::randn({70, 33}).t(),
        at::randn({5, 900, 9}).transpose(0, 1), at::randn({3, 1, 4, 1}).permute({2, 1, 0, 3}),
        at::randn({6, 20}).narrow(1, 3, 9), at::randn({1, 5}).expand({4, 5})}) {
    for (const bool relu : {false, true}) {
      expect_alike(
          "Linear", [=](auto& t) { return ops::linear(t[0], t[1], t[2], {.relu = relu}); },
          [=](auto& t) {
            const Tensor y = at::linear(t[0], t[1], t[2]);
            return relu ? y.relu() : y;
          },
          {x, at::randn({19, x.size(-1)}), at::randn({19})});
    }
  }
}

TEST_F(Ops, DropoutScalesWhatItKeepsAndItsGradientFollows) {
  const Tensors values{at::randn({900, 5}), at::randn({40, 5})};
  at::manual_seed(1);
  const Tensor mask = ops::dropout(at::ones({900, 40}), 0.25);
  EXPECT_NEAR(mask.eq(0).mean(at::kDouble).item<double>(), 0.25, 0.01);
  EXPECT_FLOAT_EQ(mask.max().item<float>(), 4.0F / 3);
  const auto reference = [&](auto& t) { return at::linear(t[0], t[1]).relu() * mask; };
  expect_alike(
      "Linear", [](auto& t) { return ops::linear(t[0], t[1], {}, {true, 0.25}); }, reference,
      values);
  expect_alike(
      "Dropout", [](auto& t) { return ops::dropout(t[0].t(), 0.25); },
      [&](auto& t) { return (t[0] * mask).t(); }, {at::randn({900, 40})});
  EXPECT_TRUE(ops::linear(values[0], values[1], {}, {true, 1}).eq(0).all().item<bool>());
}

TEST_F(Ops, DropoutMasksAreIndependent) {
  constexpr uint32_t kCount = 200'000;
  const auto mask = cpu::DropoutMask::with_rate(0.2, mix64(1));
  const auto other = cpu::DropoutMask::with_rate(0.2, mix64(2));
  const auto share = [](auto holds) {
    double count = 0;
    for (uint32_t i = 0; i < kCount; ++i) count += holds(i) ? 1 : 0;
    return count / kCount;
  };
  EXPECT_NEAR(share([&](uint32_t i) { return mask.keeps(i) && other.keeps(i); }), 0.64, 0.005);
  for (const uint32_t lag : {1, 2, 256, 65536}) {
    EXPECT_NEAR(share([&](uint32_t i) { return mask.keeps(i) && mask.keeps(i + lag); }), 0.64,
                0.005);
  }
}

TEST_F(Ops, ConvolutionTakesAnyWindow) {
  struct Case {
    std::vector<int64_t> input;
    std::vector<int64_t> weight;
    ops::Window window;
  };
  for (const Case& c :
       std::vector<Case>{{{2, 3, 17, 11}, {20, 3, 7, 7}, {{2, 2}, {3, 3}}},
                         {{3, 32, 8, 8}, {32, 32, 3, 3}, {{1, 1}, {1, 1}}},
                         {{1, 40, 5, 6}, {24, 40, 1, 1}, {{2, 3}}},
                         {{3, 40, 5, 6}, {21, 40, 1, 1}, {}},
                         {{2, 1, 9, 1}, {1, 1, 2, 1}, {}},
                         {{2, 12, 9, 10}, {18, 4, 3, 2}, {{1, 2}, {2, 0}, {2, 3}, 3}},
                         {{2, 24, 6, 6}, {24, 1, 5, 5}, {{2, 2}, {2, 2}, {1, 1}, 24}},
                         {{4, 6, 3, 5}, {7, 6, 3, 5}, {}}}) {
    const ops::Window& w = c.window;
    const Tensors values{at::randn(c.input), at::randn(c.weight), at::randn({c.weight[0]})};
    const auto own = [&](auto& t) { return ops::conv2d(t[0], t[1], t[2], w); };
    const auto reference = [&](auto& t) {
      return at::conv2d(t[0], t[1], t[2], w.stride, w.padding, w.dilation, w.groups);
    };
    expect_alike(c.input[0] == 4 ? "View" : "Convolution", own, reference, values);
    if (getenv("ONEDNN_MAX_CPU_ISA") != nullptr) continue;
    const auto in_bf16 = [&](auto& t) {
      const Autocast autocast(at::kBFloat16, at::kCPU);
      Tensor output = own(t);
      EXPECT_EQ(output.scalar_type(), at::kBFloat16);
      return output;
    };
    expect_alike("", in_bf16, reference, values, 0.02);
  }
}

TEST_F(Ops, WinogradTakesRaggedTilesAndStripsAfterNan) {
  struct Case {
    int64_t samples, inputs, outputs, height, width;
    std::array<int64_t, 2> padding;
  };
  const Tensors poison{at::full({4, 160, 12, 12}, NAN), at::full({160, 160, 3, 3}, NAN)};
  for (const Case& c : std::vector<Case>{{5, 32, 48, 9, 14, {0, 0}},
                                         {1, 48, 32, 29, 23, {1, 1}},
                                         {3, 64, 144, 7, 10, {2, 1}},
                                         {2, 32, 32, 11, 13, {3, 0}},
                                         {8, 512, 80, 7, 7, {1, 1}}}) {
    run_both_ways([](auto& t) { return ops::conv2d(t[0], t[1], {}, {{1, 1}, {1, 1}}); }, poison,
                  false);
    expect_alike(
        "Convolution", [&](auto& t) { return ops::conv2d(t[0], t[1], t[2], {{1, 1}, c.padding}); },
        [&](auto& t) { return at::conv2d(t[0], t[1], t[2], 1, c.padding); },
        {at::randn({c.samples, c.inputs, c.height, c.width}),
         at::randn({c.outputs, c.inputs, 3, 3}), at::randn({c.outputs})});
  }
}

/// oneDNN has many kernels, and what one leaves in the shared scratch memory must reach no other.
TEST_F(Ops, ConvolutionsOfRandomShapesFollowOneFullOfNan) {
  std::mt19937 random(5);
  const auto pick = [&](const std::vector<int64_t>& from) { return from[random() % from.size()]; };
  const Tensors poison{at::full({4, 96, 12, 12}, NAN), at::full({96, 96, 3, 3}, NAN)};
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t kernel = trial == 0 ? 2 : pick({1, 2, 3, 3, 5});
    const int64_t groups = pick({1, 1, 1, 2, 16});
    ops::Window w{{pick({1, 1, 2, 5}), pick({1, 2, 3})},
                  {pick({0, kernel / 2, kernel - 1}), pick({0, kernel / 2})},
                  {pick({1, 1, 2}), 1},
                  groups};
    const int64_t inputs = pick({1, 3, 16, 20});
    Tensors values{at::randn({pick({1, 6}), groups * inputs, (2 * kernel) + pick({0, 1, 6}),
                              kernel + pick({0, 1, 9})}),
                   at::randn({groups * pick({1, 4, 17}), inputs, kernel, kernel})};
    if (trial == 0) {
      w = {{5, 5}, {1, 1}};
      values = {at::randn({6, 16, 3, 3}), at::randn({1, 16, 2, 2})};
    }
    values.push_back(at::randn({values[1].size(0)}));
    const Tensors expected = run_both_ways(
        [&](auto& t) {
          return at::conv2d(t[0], t[1], t[2], w.stride, w.padding, w.dilation, w.groups);
        },
        values, /*exact=*/true);
    const bool narrow = trial % 2 == 0 && getenv("ONEDNN_MAX_CPU_ISA") == nullptr;
    at::set_num_threads(trial == 0 ? 2 : static_cast<int>(pick({1, 2, 3})));
    const Autocast autocast(narrow ? at::kBFloat16 : at::kFloat, at::kCPU);
    run_both_ways([](auto& t) { return ops::conv2d(t[0], t[1], {}, {{1, 1}, {1, 1}}); }, poison,
                  false);
    const Tensors got =
        run_both_ways([&](auto& t) { return ops::conv2d(t[0], t[1], t[2], w); }, values, false);
    SCOPED_TRACE(testing::Message() << trial << ": " << values[0].sizes() << values[1].sizes()
                                    << at::IntArrayRef(w.stride) << at::IntArrayRef(w.padding)
                                    << at::IntArrayRef(w.dilation) << at::get_num_threads());
    for (size_t i = 0; i < got.size(); ++i) expect_near(got[i], expected[i], narrow ? 0.05 : 1e-4);
  }
  at::set_num_threads(1);
}

TEST_F(Ops, BatchNormJoinsASumAndARelu) {
  const auto images = [](at::IntArrayRef shape) {
    return at::randn(shape).contiguous(at::MemoryFormat::ChannelsLast);
  };
  // The offset would ruin a variance that came from plain sums of squares.
  for (const Tensor& x : {at::randn({9, 300}), images({5, 7, 33, 31}) + 30, images({3, 2, 1, 4}),
                          images({4, 48, 9, 9}).to(at::kBFloat16)}) {
    const int64_t channels = x.size(1);
    const double tolerance = x.scalar_type() == at::kFloat ? 2e-5 : 0.01;
    for (const int form : {0, 1, 2, 3}) {
      const bool relu = form % 2 == 1;
      Tensors values{x, at::randn({channels}), at::randn({channels})};
      if (form >= 2) values.push_back(at::randn(x.sizes()).to(x.dtype()));
      Tensor running;
      Tensor expected;
      const auto own = [&](auto& t) {
        running = at::ones({2, channels});
        return ops::batch_norm(t[0], {t[1], t[2], running[0], running[1], true, 0.3, 1e-3},
                               form >= 2 ? t[3] : Tensor(), relu);
      };
      const auto reference = [&](auto& t) {
        expected = at::ones({2, channels}, at::kDouble);
        Tensor y =
            at::batch_norm(t[0], t[1], t[2], expected[0], expected[1], true, 0.3, 1e-3, false);
        if (form >= 2) y = y + t[3];
        return relu ? y.relu() : y;
      };
      expect_alike("BatchNorm", own, reference, values, tolerance);
      expect_near(running, expected, 1e-6);
      const at::NoGradGuard evaluating;
      expect_near(
          ops::batch_norm(x, {values[1], values[2], running[0], running[1], false, 0, 1e-3}),
          at::batch_norm(x, values[1], values[2], running[0], running[1], false, 0, 1e-3, false),
          tolerance);
    }
  }
}

TEST_F(Ops, LayerNormAndEmbedding) {
  for (const Tensor& x : {at::randn({8}), at::randn({37, 50, 24}).transpose(0, 1) + 9}) {
    const int64_t width = x.size(-1);
    expect_alike(
        "LayerNorm", [&](auto& t) { return ops::layer_norm(t[0], width, t[1], t[2], 0.01); },
        [&](auto& t) { return at::layer_norm(t[0], width, t[1], t[2], 0.01); },
        {x, at::randn({width}), at::randn({width})});
  }
  const Tensor tokens = at::randint(12, {9, 5}, at::kLong).t();
  expect_alike(
      "Embedding", [&](auto& t) { return ops::embedding(t[0], tokens); },
      [&](auto& t) { return at::embedding(t[0], tokens); }, {at::randn({13, 21})});
  EXPECT_THROW(ops::embedding(at::randn({3, 2}), tokens), c10::Error);
}

TEST_F(Ops, AttentionTakesAnyLengthsPackedOrNot) {
  using Split = std::function<Tensors(const Tensors&)>;
  const auto check = [](const Split& split, const Tensors& values) {
    for (const bool causal : {false, true}) {
      const std::optional<double> scale = causal ? std::optional(1.5) : std::nullopt;
      expect_alike(
          "Attention",
          [&](auto& t) {
            const Tensors p = split(t);
            return ops::attention(p[0], p[1], p[2], 0, causal, scale);
          },
          [&](auto& t) {
            const Tensors p = split(t);
            return at::scaled_dot_product_attention(p[0], p[1], p[2], {}, 0, causal, scale);
          },
          values);
    }
  };
  for (const auto [queries, keys, width] : {std::array{1, 3, 8},
                                            {64, 64, 8},
                                            {150, 77, 24},
                                            {13, 130, 32},
                                            {70, 200, 5},
                                            {129, 129, 80}}) {
    check(std::identity(), {at::randn({2, 3, queries, width}), at::randn({2, 3, keys, width}),
                            at::randn({2, 3, keys, width})});
  }
  const Tensor packed = at::randn({2, 70, 3, 2, 16});
  for (const auto [q, k, v] : {std::array{0, 1, 2}, {2, 1, 0}, {0, 0, 0}, {0, 1, 1}}) {
    const auto split = [=](const Tensors& t) {
      const Tensor parts = t[0].permute({2, 0, 3, 1, 4});
      return Tensors{parts[q], parts[k], parts[v]};
    };
    check(split, {packed});
  }
}

TEST_F(Ops, AttentionTakesMasks) {
  const Tensor padding = at::arange(150) < at::tensor({150, 40}).view({2, 1, 1, 1});
  const Tensor band = at::ones({70, 150}, at::kBool).tril(20).triu(-3);
  const Tensor lowest =
      at::zeros({70, 150}).masked_fill(~band, std::numeric_limits<float>::lowest());
  for (const Tensor& mask : {padding, padding.flip(3), padding & band, band, lowest,
                             at::randn({3, 70, 150}), at::randn({2, 3, 70, 1})}) {
    expect_alike(
        "Attention", [&](auto& t) { return ops::attention(t[0], t[1], t[2], 0, false, {}, mask); },
        [&](auto& t) {
          const Tensor own = mask.is_floating_point() ? mask.to(t[0].dtype()) : mask;
          return at::scaled_dot_product_attention(t[0], t[1], t[2], own);
        },
        {at::randn({2, 3, 70, 64}), at::randn({2, 3, 150, 64}), at::randn({2, 3, 150, 64})});
  }
}

TEST_F(Ops, AttentionDropsTheSameWeightsInBothPasses) {
  const auto own = [](const Tensors& t) {
    at::manual_seed(3);
    return ops::attention(t[0], t[1], t[2], 0.25);
  };
  // With equal scores, and the identity for values, the result shows the mask.
  const Tensor zeros = at::zeros({2, 3, 72, 72});
  const Tensor kept = own({zeros, zeros, zeros + at::eye(72)}) > 0;
  EXPECT_NEAR(kept.to(at::kFloat).mean().item<float>(), 0.75, 0.01);
  EXPECT_FALSE(kept[0][0].equal(kept[1][0]));
  expect_alike(
      "Attention", own,
      [&](auto& t) { return ((t[0].matmul(t[1].mT()) / 4).softmax(3) * kept / 0.75).matmul(t[2]); },
      {at::randn({2, 3, 72, 16}), at::randn({2, 3, 72, 16}), at::randn({2, 3, 72, 16})});
}

TEST_F(Ops, NanReachesTheResult) {
  const at::NoGradGuard no_grad;
  const Tensor x = at::randn({2, 8, 3, 8}).contiguous(at::MemoryFormat::ChannelsLast);
  x[1][2][1][3] = NAN;
  const Tensor ones = at::ones({8});
  const Tensor heads = x.contiguous();
  const Tensor clean = at::ones_like(heads);
  for (const Tensor& y :
       {ops::linear(x, at::eye(8), {}, {true, 0.5}), ops::layer_norm(x, 8, ones, ones, 1e-5),
        ops::batch_norm(x, {ones, ones, ones.clone(), ones.clone(), true, 0.1, 1e-5}, {}, true),
        ops::dropout(x.to(at::kBFloat16), 0.5), ops::attention(heads, clean, clean, 0),
        ops::attention(clean, heads, clean, 0)}) {
    EXPECT_TRUE(y.isnan().any().item<bool>());
  }
}

TEST(OpsOnGpus, AConvolutionsOperandsShareOneLayout) {
  const Tensor input = at::randn({2, 3, 5, 5}).contiguous(at::MemoryFormat::ChannelsLast);
  const Tensor weight = at::randn({4, 3, 3, 3});
  for (const auto& [type, tf32, format] :
       {std::tuple{at::kFloat, false, at::MemoryFormat::Contiguous},
        {at::kFloat, true, at::MemoryFormat::ChannelsLast},
        {at::kBFloat16, false, at::MemoryFormat::ChannelsLast}}) {
    at::globalContext().setAllowTF32CuDNN(tf32);
    const Autocast autocast(type, at::kCPU);
    const auto [x, w] = ops::in_one_layout(input, weight);
    EXPECT_TRUE(x.is_contiguous(format) && w.is_contiguous(format));
    EXPECT_TRUE(x.equal(input.to(type)) && w.equal(weight.to(type)));
  }
}

}  // namespace
}  // namespace stint
