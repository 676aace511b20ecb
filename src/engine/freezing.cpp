#include "freezing.hpp"

#include <fmt/format.h>

#include "stint/base/error.hpp"
#include "stint/base/text.hpp"
#include "stint/engine/name_patterns.hpp"

namespace stint {
namespace {

bool any_is_trained(const std::vector<at::Tensor>& parameters) {
  return std::ranges::any_of(parameters, &at::Tensor::requires_grad);
}

}  // namespace

void freeze_parameters(const Model& model, const ModelConfig& config) {
  const auto parameters = model.named_parameters();
  for (const auto& [flag, patterns] :
       {std::pair{"--freeze", &config.freeze}, std::pair{"--train-only", &config.train_only}}) {
    for (const std::string& pattern : *patterns) {
      const auto fits = [&](const std::string& name) { return names_tensor(pattern, name); };
      if (std::ranges::any_of(parameters.keys(), fits)) continue;
      throw InputError(fmt::format("{}: the model has no '{}'. Did you mean '{}'?", flag, pattern,
                                   nearest_name(pattern, model.named_modules("", false).keys())));
    }
  }
  for (const auto& item : parameters) {
    if (names_tensor(config.freeze, item.key()) ||
        (!config.train_only.empty() && !names_tensor(config.train_only, item.key()))) {
      item->requires_grad_(false);
    }
  }
  if (!any_is_trained(parameters.values()))
    throw InputError("every parameter is frozen, so there is nothing to train");
}

void set_training(Model& model, bool training) {
  model.train(training);
  for (const auto& module : model.modules(/*include_self=*/false)) {
    const std::vector<at::Tensor> own = module->parameters(/*recurse=*/false);
    if (!own.empty() && !any_is_trained(own) && !module->buffers(/*recurse=*/false).empty())
      module->eval();
  }
}

}  // namespace stint
