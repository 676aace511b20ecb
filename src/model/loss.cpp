#include "stint/model/loss.hpp"

#include <ATen/ATen.h>

#include <map>

#include "stint/model/model_config.hpp"

namespace stint {
namespace {

struct LossEntry {
  TargetKind targets;
  Loss loss;
};

const std::map<std::string, LossEntry>& built_in_losses() {
  using at::Tensor;
  static const std::map<std::string, LossEntry> losses{
      {"cross-entropy",
       {TargetKind::kClass,
        [](const Tensor& logits, const Tensor& labels) {
          return at::cross_entropy_loss(logits, labels);
        }}},
      {"mse",
       {TargetKind::kReal, [](const Tensor& outputs,
                              const Tensor& targets) { return at::mse_loss(outputs, targets); }}},
  };
  return losses;
}

}  // namespace

std::vector<std::string> loss_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : built_in_losses()) names.push_back(name);
  return names;
}

TargetKind target_kind_of(const std::string& loss) { return built_in_losses().at(loss).targets; }

Loss make_loss(const std::string& name) { return built_in_losses().at(name).loss; }

}  // namespace stint
