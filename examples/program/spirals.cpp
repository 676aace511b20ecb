// Stint with a model, a loss and data of your own:
//   ./spirals train --model net --loss hinge --data-path spirals:2000 --lr 0.01

#include <stint/stint.hpp>
#include <torch/nn/modules.h>

namespace nn = torch::nn;

int main(int argc, char** argv) {
  stint::register_model("net", [](stint::ModelOptions& options) {
    const int64_t width = options.count("width", 64);
    return [=](const stint::ModelShapes& shapes) {
      return stint::as_model(nn::Sequential(nn::Linear(shapes.input[0], width), nn::GELU(),
                                            nn::Dropout(0.1), nn::Linear(width, shapes.output[0]))
                                 .ptr());
    };
  });
  stint::register_loss("hinge", stint::LossTargets::kClasses,
                       [](const auto& scores, const auto& labels) {
                         return torch::multi_margin_loss(scores, labels);
                       });
  stint::register_source("spirals", [](const std::string& count) {
    const auto get = [](int64_t i) {
      const double radius = 0.2 + (static_cast<double>(i % 997) / 400);
      const double angle = radius + (2.0944 * static_cast<double>(i % 3));
      return stint::Sample{{torch::tensor({radius * std::cos(angle), radius * std::sin(angle)})},
                           torch::tensor(i % 3)};
    };
    return stint::Samples{.count = std::stol(count), .get = get, .classes = 3};
  });
  return stint::main(argc, argv);
}
