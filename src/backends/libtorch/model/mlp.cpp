#include "backends/libtorch/model/layers.hpp"
#include "backends/libtorch/model/registered_models.hpp"

namespace stint {
namespace {

using namespace layers;

class Mlp final : public Model {
 public:
  Mlp(const ModelShapes& shapes, std::vector<int64_t> widths, double dropout)
      : shapes_(shapes), dropout_(dropout) {
    widths.push_back(element_count(shapes.output));
    auto& sequence = add<Module>(*this, "layers");
    const size_t modules_per_layer = dropout > 0 ? 3 : 2;
    int64_t inputs = element_count(shapes.input);
    for (const int64_t outputs : widths) {
      linears_.push_back(&add<Linear>(sequence, std::to_string(linears_.size() * modules_per_layer),
                                      inputs, outputs));
      inputs = outputs;
    }
  }

  at::Tensor forward(const at::Tensor& inputs) override {
    const double rate = is_training() ? dropout_ : 0;
    at::Tensor x = inputs.reshape({inputs.size(0), -1});
    for (const Linear* layer : std::span(linears_).first(linears_.size() - 1))
      x = (*layer)(x, {.relu = true, .dropout = rate});
    return shapes_.as_output((*linears_.back())(x));
  }

 private:
  ModelShapes shapes_;
  double dropout_;
  std::vector<const Linear*> linears_;
};

}  // namespace

ModelBuilder configure_mlp(ModelOptions& options) {
  const std::vector<int64_t> hidden = options.widths("hidden", {256, 256});
  const double dropout = options.rate("dropout", 0.2);
  return [=](const ModelShapes& shapes) { return std::make_shared<Mlp>(shapes, hidden, dropout); };
}

}  // namespace stint
