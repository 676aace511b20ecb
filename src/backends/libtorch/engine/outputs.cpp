#include "backends/libtorch/engine/outputs.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {
Outputs::const_iterator find_output(const Outputs& outputs,
                                    std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find_first_of(outputs, names, {}, &Outputs::value_type::first);
  const auto chosen = found != outputs.end() ? found : outputs.begin();
  if (outputs.empty() || !chosen->second.defined()) throw InputError("the model gives no tensor");
  return chosen;
}

at::Tensor output_named(const Outputs& outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &Outputs::value_type::first);
  return found != outputs.end() ? found->second : at::Tensor();
}

at::Tensor main_output(const Outputs& outputs) {
  return find_output(outputs, {"logits", "out"})->second;
}

at::Tensor batched_output(const Outputs& outputs, const at::Tensor& targets, bool has_classes) {
  const bool is_alone = targets.size(0) == 1;
  const at::Tensor output = main_output(outputs).to(at::kFloat);
  const bool lacks_axis =
      has_classes ? output.dim() == targets.dim() : output.dim() == 0 || output.size(0) != 1;
  return is_alone && lacks_axis ? output.unsqueeze(0) : output;
}

ClassAxes class_axes_of(const at::Tensor& output, const at::Tensor& targets, int64_t classes) {
  const at::IntArrayRef shape = output.sizes();
  if (output.dim() != targets.dim() + 1 || shape[0] != targets.size(0)) return {false, false};
  return {shape[1] >= classes && shape.slice(2) == targets.sizes().slice(1),
          shape.back() >= classes && shape.slice(0, targets.dim()) == targets.sizes()};
}

at::Tensor fitted_output(const Outputs& outputs, const at::Tensor& targets, int64_t classes,
                         const std::string& class_axis) {
  at::Tensor output = batched_output(outputs, targets, classes > 0);
  const at::IntArrayRef shape = output.sizes();
  if (classes == 0) {
    if (shape == targets.sizes()) return output;
    if (output.dim() > 0 && shape[0] == targets.size(0) &&
        output.squeeze().sizes() == targets.squeeze().sizes())
      return output.reshape(targets.sizes());
  } else {
    const ClassAxes axes = class_axes_of(output, targets, classes);
    if (axes.first && class_axis != "last") return output;
    if (axes.last && class_axis != "first") return output.movedim(-1, 1);
  }
  throw InputError(fmt::format(
      "the model gives the shape {} for targets of {}{}{}{}", shape_text(shape.vec()),
      shape_text(targets.sizes().vec()),
      classes > 1 ? fmt::format(", which have {} classes", classes) : "",
      classes > 0 && class_axis != "auto" ? ", under --class-axis " + class_axis : "",
      classes == 2 && output.numel() == targets.numel() ? ". For one logit, give --loss bce"
      : shape.empty()                                   ? ". If that is its loss, give --loss model"
      : classes > 1 && targets.dim() > 1                ? ". --ignore-label leaves a label out"
                                                        : ""));
}

std::vector<Prediction> predictions_of(const Outputs& outputs, int64_t samples,
                                       const std::set<size_t>& left_out) {
  Outputs kept;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const at::Tensor& tensor = outputs[i].second;
    if (!left_out.contains(i) && tensor.defined() && tensor.dim() > 0 &&
        tensor.size(0) == samples && tensor.numel() > 0)
      kept.push_back(outputs[i]);
  }
  std::vector<Prediction> predictions;
  for (auto output = kept.cbegin(); output != kept.cend(); ++output) {
    std::string name =
        output->first.empty() ? fmt::format("outputs_{}", predictions.size()) : output->first;
    if (name == "outputs" || name == "rows" || name.ends_with("names")) name += "_";
    if (output == find_output(kept, {"logits", "out"})) name = "outputs";
    const bool is_float = output->second.is_floating_point();
    const at::Tensor values =
        output->second.to(at::kCPU, is_float ? at::kFloat : at::kLong).contiguous();
    predictions.push_back(
        {name,
         {is_float ? DType::kFloat32 : DType::kInt64, values.sizes().slice(1).vec()},
         {static_cast<const char*>(values.const_data_ptr()), values.nbytes()},
         output->first == "logits"});
  }
  return predictions;
}

}  // namespace stint
