#include "backends/libtorch/model/layers.hpp"
#include "backends/libtorch/model/registered_models.hpp"

namespace stint {
namespace {

using namespace layers;
using at::Tensor;

struct ConvnetSizes {
  int64_t tokens;
  int64_t width;
  int64_t inner_width;
  int64_t blocks;
  double dropout;
};

class BoardBlock : public torch::nn::Module {
 public:
  explicit BoardBlock(const ConvnetSizes& sizes)
      : conv1_(add<Conv>(*this, "conv1", ConvShape{sizes.width, sizes.inner_width, {3, 3}, 1, 1})),
        norm1_(add<BatchNorm>(*this, "bn1", sizes.inner_width)),
        conv2_(add<Conv>(*this, "conv2", ConvShape{sizes.inner_width, sizes.width, {3, 3}, 1, 1})),
        norm2_(add<BatchNorm>(*this, "bn2", sizes.width)),
        dropout_(sizes.dropout) {}

  Tensor operator()(const Tensor& input) const {
    const Tensor inner =
        ops::dropout(norm1_(conv1_(input), {}, /*relu=*/true), is_training() ? dropout_ : 0);
    // With a ReLU after the sum, the large layer that follows learns slowly from some seeds.
    return norm2_(conv2_(inner), input, /*relu=*/false);
  }

 private:
  const Conv& conv1_;
  const BatchNorm& norm1_;
  const Conv& conv2_;
  const BatchNorm& norm2_;
  double dropout_;
};

class BoardConvnet final : public Model {
 public:
  BoardConvnet(const ModelShapes& shapes, const ConvnetSizes& sizes)
      : shapes_(shapes), embedding_(add<Embedding>(*this, "embedding", sizes.tokens, sizes.width)) {
    auto& blocks = add<Module>(*this, "blocks");
    for (int64_t i = 0; i < sizes.blocks; ++i)
      blocks_.push_back(&add<BoardBlock>(blocks, std::to_string(i), sizes));
    board_ = &add<Conv>(*this, "board",
                        ConvShape{.inputs = sizes.width,
                                  .outputs = sizes.width,
                                  .kernel = {shapes.input[0], shapes.input[1]},
                                  .bias = true});
    score_ = &add<Linear>(*this, "score", sizes.width, element_count(shapes.output));
  }

  int64_t token_count() const override { return embedding_.weight.size(0); }

  Tensor forward(const Tensor& inputs) override {
    Tensor x = embedding_(inputs).permute({0, 3, 1, 2});
    for (const BoardBlock* block : blocks_) x = (*block)(x);
    return shapes_.as_output((*score_)((*board_)(x).flatten(1).relu()));
  }

 private:
  ModelShapes shapes_;
  const Embedding& embedding_;
  std::vector<const BoardBlock*> blocks_;
  const Conv* board_;
  const Linear* score_;
};

}  // namespace

ModelBuilder configure_board_convnet(ModelOptions& options) {
  const ConvnetSizes sizes{options.count("ntoken", 13), options.count("embed_dim", 32),
                           options.count("inner_dim", 32), options.count("nlayers", 2, kMostLayers),
                           options.rate("dropout", 0)};
  return [=](const ModelShapes& shapes) {
    if (shapes.input.size() != 2 || shapes.output.size() > 1)
      shapes.refuse("board_convnet", "takes a board of tokens, such as (8, 8), and gives scores");
    return std::make_shared<BoardConvnet>(shapes, sizes);
  };
}

}  // namespace stint
