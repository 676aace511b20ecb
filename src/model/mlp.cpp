#include <torch/nn/modules/linear.h>

#include "stint/model/dense.hpp"
#include "stint/model/model.hpp"

namespace stint {
namespace {

class Mlp final : public Model {
 public:
  Mlp(const ModelShapes& shapes, std::vector<int64_t> widths, double dropout)
      : output_shape_(shapes.output), dropout_(dropout) {
    output_shape_.insert(output_shape_.begin(), -1);
    widths.push_back(element_count(shapes.output));
    const auto layers = register_module("layers", std::make_shared<torch::nn::Module>());
    const size_t modules_per_layer = dropout > 0 ? 3 : 2;
    int64_t inputs = element_count(shapes.input);
    for (const int64_t outputs : widths) {
      linears_.emplace_back(layers->register_module(
          std::to_string(linears_.size() * modules_per_layer), torch::nn::Linear(inputs, outputs)));
      inputs = outputs;
    }
  }

  torch::Tensor forward(const torch::Tensor& inputs) override {
    torch::Tensor x = inputs.reshape({inputs.size(0), -1});
    for (size_t i = 0; i + 1 < linears_.size(); ++i) {
      x = dense_relu_dropout(x, linears_[i]->weight, linears_[i]->bias,
                             is_training() ? dropout_ : 0);
    }
    x = dense(x, linears_.back()->weight, linears_.back()->bias);
    return output_shape_.size() == 2 ? x : x.view(output_shape_);
  }

 private:
  Shape output_shape_;
  double dropout_;
  std::vector<torch::nn::Linear> linears_;
};

}  // namespace

ModelBuilder configure_mlp(ModelOptions& options) {
  const std::vector<int64_t> hidden = options.widths("hidden", {256, 256});
  const double dropout = options.rate("dropout", 0.2);
  return [=](const ModelShapes& shapes) { return std::make_shared<Mlp>(shapes, hidden, dropout); };
}

}  // namespace stint
