#include "stint/model/model.hpp"

#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint {

torch::Tensor Model::forward(const torch::Tensor& /*inputs*/) {
  throw InputError("the model overrides neither `forward` nor `run`");
}

Outputs Model::run(const std::vector<torch::Tensor>& inputs) {
  if (inputs.size() == 1) return {{"", forward(inputs.front())}};
  throw InputError(
      "the model takes one input and has no loss of its own, so it is not for --loss model or "
      "several names in --input");
}

void ModelShapes::refuse(const std::string& model, const std::string& needs) const {
  throw InputError(fmt::format("{} {}, but the data has inputs of {} and calls for outputs of {}",
                               model, needs, shape_text(input), shape_text(output)));
}

torch::Tensor ModelShapes::as_output(const torch::Tensor& rows) const {
  if (output.size() == 1) return rows;
  Shape shape = output;
  shape.insert(shape.begin(), rows.size(0));
  return rows.view(shape);
}

}  // namespace stint
