#include <fmt/format.h>

#include <cmath>

#include "backends/libtorch/model/layers.hpp"
#include "backends/libtorch/model/registered_models.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

using namespace layers;
using at::Tensor;

struct TransformerSizes {
  int64_t tokens;
  int64_t width;
  int64_t heads;
  int64_t inner_width;
  int64_t layers;
  double dropout;
};

/// `nn.MultiheadAttention`, of a sequence with itself.
class Attention : public torch::nn::Module {
 public:
  explicit Attention(const TransformerSizes& sizes)
      : sizes_(sizes), out_(add<Linear>(*this, "out_proj", sizes.width, sizes.width)) {
    const double bound = std::sqrt(6.0 / static_cast<double>(4 * sizes.width));
    weight_ = register_parameter("in_proj_weight",
                                 at::empty({3 * sizes.width, sizes.width}).uniform_(-bound, bound));
    bias_ = register_parameter("in_proj_bias", at::zeros({3 * sizes.width}));
    out_.bias.detach().zero_();
  }

  Tensor operator()(const Tensor& input) const {
    const std::vector<Tensor> parts = ops::linear(input, weight_, bias_)
                                          .unflatten(2, {3, sizes_.heads, -1})
                                          .permute({2, 0, 3, 1, 4})
                                          .unbind(0);
    const Tensor mixed =
        ops::attention(parts[0], parts[1], parts[2], is_training() ? sizes_.dropout : 0);
    return out_(mixed.transpose(1, 2).flatten(2));
  }

 private:
  TransformerSizes sizes_;
  const Linear& out_;
  Tensor weight_;
  Tensor bias_;
};

/// `nn.TransformerEncoderLayer`, with its defaults: ReLU, and the norms after the sums.
class EncoderLayer : public torch::nn::Module {
 public:
  explicit EncoderLayer(const TransformerSizes& sizes)
      : attention_(add<Attention>(*this, "self_attn", sizes)),
        linear1_(add<Linear>(*this, "linear1", sizes.width, sizes.inner_width)),
        linear2_(add<Linear>(*this, "linear2", sizes.inner_width, sizes.width)),
        norm1_(add<LayerNorm>(*this, "norm1", sizes.width)),
        norm2_(add<LayerNorm>(*this, "norm2", sizes.width)),
        dropout_(sizes.dropout) {}

  Tensor operator()(const Tensor& input) const {
    const double rate = is_training() ? dropout_ : 0;
    const Tensor x = norm1_(input + ops::dropout(attention_(input), rate));
    return norm2_(x + linear2_(linear1_(x, {.relu = true, .dropout = rate}), {.dropout = rate}));
  }

 private:
  const Attention& attention_;
  const Linear& linear1_;
  const Linear& linear2_;
  const LayerNorm& norm1_;
  const LayerNorm& norm2_;
  double dropout_;
};

class BoardTransformer final : public Model {
 public:
  BoardTransformer(const ModelShapes& shapes, const TransformerSizes& sizes)
      : shapes_(shapes),
        embedding_(add<Embedding>(*this, "embedding", sizes.tokens, sizes.width)),
        position_(add<Embedding>(*this, "position", element_count(shapes.input), sizes.width)) {
    auto& list = add<Module>(*this, "layers");
    for (int64_t i = 0; i < sizes.layers; ++i)
      layers_.push_back(&add<EncoderLayer>(list, std::to_string(i), sizes));
    score_ = &add<Linear>(*this, "score", sizes.width, element_count(shapes.output));
  }

  int64_t token_count() const override { return embedding_.weight.size(0); }

  Tensor forward(const Tensor& inputs) override {
    Tensor x = embedding_(inputs.flatten(1)) + position_.weight;
    for (const EncoderLayer* layer : layers_) x = (*layer)(x);
    return shapes_.as_output((*score_)(x.mean(1)));
  }

 private:
  ModelShapes shapes_;
  const Embedding& embedding_;
  const Embedding& position_;
  std::vector<const EncoderLayer*> layers_;
  const Linear* score_;
};

}  // namespace

ModelBuilder configure_board_transformer(ModelOptions& options) {
  const TransformerSizes sizes{options.count("ntoken", 13),
                               options.count("embed_dim", 32),
                               options.count("nhead", 4),
                               options.count("ff_dim", 64),
                               options.count("nlayers", 2, kMostLayers),
                               options.rate("dropout", 0)};
  if (sizes.width % sizes.heads != 0) {
    throw InputError(fmt::format("model-config: embed_dim {} is not a multiple of nhead {}",
                                 sizes.width, sizes.heads));
  }
  return [=](const ModelShapes& shapes) {
    if (shapes.input.empty() || shapes.input.size() > 2 || shapes.output.size() > 1) {
      shapes.refuse("board_transformer",
                    "takes a board of tokens, such as (8, 8) or (64), and gives scores");
    }
    return std::make_shared<BoardTransformer>(shapes, sizes);
  };
}

}  // namespace stint
