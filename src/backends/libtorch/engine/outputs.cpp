#include "backends/libtorch/engine/outputs.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "device/score_kernels.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

Outputs::const_iterator find_output(const Outputs& outputs,
                                    std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find_first_of(outputs, names, {}, &Outputs::value_type::first);
  const auto chosen = found != outputs.end() ? found : outputs.begin();
  if (outputs.empty() || !chosen->second.defined()) throw InputError("the model gives no tensor");
  return chosen;
}

}  // namespace

at::Tensor main_output(const Outputs& outputs) {
  return find_output(outputs, {"logits", "out"})->second;
}

at::Tensor fitted_output(const Outputs& outputs, const at::Tensor& targets, int64_t classes) {
  at::Tensor output = main_output(outputs).to(at::kFloat);
  const at::IntArrayRef shape = output.sizes();
  if (classes == 0) {
    if (shape == targets.sizes()) return output;
    if (output.dim() > 0 && shape[0] == targets.size(0) &&
        output.squeeze().sizes() == targets.squeeze().sizes())
      return output.reshape(targets.sizes());
  } else if (output.dim() == targets.dim() + 1 && shape[0] == targets.size(0)) {
    if (shape[1] >= classes && shape.slice(2) == targets.sizes().slice(1)) return output;
    if (shape.back() >= classes && shape.slice(0, targets.dim()) == targets.sizes())
      return output.movedim(-1, 1);
  }
  throw InputError(fmt::format("the model gives the shape {} for targets of {}{}{}",
                               shape_text(shape.vec()), shape_text(targets.sizes().vec()),
                               classes > 0 ? fmt::format(", which have {} classes", classes) : "",
                               shape.empty() ? ". If that is its loss, give --loss model" : ""));
}

std::vector<Prediction> predictions_of(Outputs outputs, int64_t samples) {
  std::erase_if(outputs, [&](const auto& output) {
    const at::Tensor& tensor = output.second;
    return !tensor.defined() || tensor.dim() == 0 || tensor.size(0) != samples ||
           tensor.numel() == 0;
  });
  std::vector<Prediction> predictions;
  for (auto output = outputs.cbegin(); output != outputs.cend(); ++output) {
    std::string name =
        output->first.empty() ? fmt::format("outputs_{}", predictions.size()) : output->first;
    if (name == "outputs" || name == "rows" || name.ends_with("names")) name += "_";
    if (output == find_output(outputs, {"logits", "out"})) name = "outputs";
    const bool is_float = output->second.is_floating_point();
    const at::Tensor values =
        output->second.to(at::kCPU, is_float ? at::kFloat : at::kLong).contiguous();
    predictions.push_back(
        {name,
         {is_float ? DType::kFloat32 : DType::kInt64, values.sizes().slice(1).vec()},
         {static_cast<const char*>(values.const_data_ptr()), values.nbytes()}});
  }
  return predictions;
}

OwnLoss own_loss(const Outputs& outputs) {
  const auto loss = find_output(outputs, {"loss"});
  if (loss->second.dim() != 0 || !loss->second.is_floating_point()) {
    throw InputError(fmt::format(
        "under --loss model, the model's first output or its \"loss\" must be one real number, the "
        "mean over the batch, but it has the shape {}",
        shape_text(loss->second.sizes().vec())));
  }
  OwnLoss result{loss->second.to(at::kFloat), {}};
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto& [name, value] = *output;
    if (output == loss || name.empty() || !value.defined() || value.dim() != 0) continue;
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '/';
    };
    if (!std::ranges::all_of(name, is_plain) || name == "examples")
      throw InputError(fmt::format(
          "the model's metric '{:.80}' needs another name, of letters, digits, _, - and /", name));
    result.metrics.emplace_back(name, value.detach().to(at::kFloat));
  }
  if (result.metrics.size() > kernels::kMostOwnMetrics)
    throw InputError(fmt::format("the model gives over {} metrics", kernels::kMostOwnMetrics));
  return result;
}

}  // namespace stint
