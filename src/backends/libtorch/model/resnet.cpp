#include <cmath>

#include "backends/libtorch/model/layers.hpp"
#include "backends/libtorch/model/registered_models.hpp"

namespace stint {
namespace {

using namespace layers;
using at::Tensor;

/// A convolution that keeps the size, but for its stride, and its batch norm.
class ConvNorm {
 public:
  ConvNorm(torch::nn::Module& parent, const std::string& conv_name, const std::string& norm_name,
           int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride)
      : conv_(add<Conv>(parent, conv_name,
                        ConvShape{inputs, outputs, {kernel, kernel}, stride, kernel / 2})),
        norm_(add<BatchNorm>(parent, norm_name, outputs)) {}

  Tensor operator()(const Tensor& input, const Tensor& residual = {}, bool relu = true) const {
    return norm_(conv_(input), residual, relu);
  }

 private:
  const Conv& conv_;
  const BatchNorm& norm_;
};

class Block : public torch::nn::Module {
 public:
  /// A bottleneck if it has more outputs than `width`.
  Block(int64_t inputs, int64_t width, int64_t outputs, int64_t stride) {
    const auto stage = [&](int64_t from, int64_t to, int64_t kernel, int64_t own_stride) {
      const std::string number = std::to_string(stages_.size() + 1);
      stages_.emplace_back(*this, "conv" + number, "bn" + number, from, to, kernel, own_stride);
    };
    if (outputs > width) {
      stage(inputs, width, 1, 1);
      stage(width, width, 3, stride);
      stage(width, outputs, 1, 1);
    } else {
      stage(inputs, width, 3, stride);
      stage(width, outputs, 3, 1);
    }
    if (stride != 1 || inputs != outputs)
      shortcut_.emplace(add<Module>(*this, "downsample"), "0", "1", inputs, outputs, 1, stride);
  }

  Tensor operator()(const Tensor& input) const {
    Tensor x = input;
    for (const ConvNorm& stage : std::span(stages_).first(stages_.size() - 1)) x = stage(x);
    return stages_.back()(x, shortcut_ ? (*shortcut_)(input, {}, /*relu=*/false) : input);
  }

 private:
  std::vector<ConvNorm> stages_;
  std::optional<ConvNorm> shortcut_;
};

class ResNet final : public Model {
 public:
  ResNet(const ModelShapes& shapes, const std::array<int, 4>& depths, int64_t expansion)
      : shapes_(shapes),
        stem_(*this, "conv1", "bn1", shapes.input.size() == 3 ? shapes.input[0] : 1, 64, 7, 2) {
    int64_t channels = 64;
    for (size_t level = 0; level < depths.size(); ++level) {
      auto& layer = add<Module>(*this, "layer" + std::to_string(level + 1));
      const int64_t width = int64_t{64} << level;
      for (int i = 0; i < depths[level]; ++i) {
        blocks_.push_back(&add<Block>(layer, std::to_string(i), channels, width, width * expansion,
                                      level > 0 && i == 0 ? 2 : 1));
        channels = width * expansion;
      }
    }
    head_ = &add<Linear>(*this, "fc", channels, element_count(shapes.output));
    const at::NoGradGuard no_grad;
    for (const Tensor& weight : parameters()) {
      if (weight.dim() != 4) continue;
      const int64_t fan_out = weight.numel() / weight.size(1);
      weight.normal_(0, std::sqrt(2.0) / std::sqrt(static_cast<double>(fan_out)));
    }
  }

  Tensor forward(const Tensor& inputs) override {
    Tensor x = at::max_pool2d(stem_(inputs.dim() == 3 ? inputs.unsqueeze(1) : inputs), 3, 2, 1);
    for (const Block* block : blocks_) x = (*block)(x);
    return shapes_.as_output((*head_)(x.mean({2, 3})));
  }

 private:
  ModelShapes shapes_;
  ConvNorm stem_;
  std::vector<const Block*> blocks_;
  const Linear* head_;
};

ModelBuilder resnet(const std::string& name, std::array<int, 4> depths, int64_t expansion) {
  return [=](const ModelShapes& shapes) {
    if (shapes.input.size() < 2 || shapes.input.size() > 3 || shapes.output.size() > 1)
      shapes.refuse(name, "takes images, as (channels, height, width), and gives one vector");
    return std::make_shared<ResNet>(shapes, depths, expansion);
  };
}

}  // namespace

ModelBuilder configure_resnet18(ModelOptions& /*options*/) {
  return resnet("resnet18", {2, 2, 2, 2}, 1);
}

ModelBuilder configure_resnet50(ModelOptions& /*options*/) {
  return resnet("resnet50", {3, 4, 6, 3}, 4);
}

}  // namespace stint
