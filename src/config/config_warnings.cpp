#include "stint/config/config_warnings.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "stint/config/options.hpp"
#include "stint/device/cpu.hpp"

namespace stint {

std::vector<std::string> warnings_about(const TrainConfig& config, bool on_gpu) {
  std::vector<std::string> warnings;
  const Json defaults = settings_of(TrainConfig{});
  const Json settings = settings_of(config);
  const auto check_effect = [&](const char* name, bool has_effect, const std::string& choice) {
    if (!has_effect && settings[name] != defaults[name])
      warnings.push_back(fmt::format("--{} has no effect on {}", name, choice));
  };
  const std::string& optimizer = config.optimizer.name;
  check_effect("momentum", optimizer == "sgd", optimizer);
  check_effect("betas", optimizer != "sgd", optimizer);
  check_effect("bn-momentum", !is_model_file(config.model.name), "a model from a file");
  check_effect("huber-delta", config.loss.name == "huber", config.loss.name);
  for (const char* name : {"decay-epochs", "decay-factor"})
    check_effect(name, config.schedule.name == "step", "--schedule " + config.schedule.name);

  if (config.sync_bn)
    warnings.emplace_back(
        "with --sync-bn, a resume gives the same bits only on the same number of ranks");
  if (config.reduce == "native") {
    warnings.emplace_back(
        "with --reduce native the library chooses the order of the sum, so a resume may give other "
        "bits, even on the same ranks");
  }
  if (on_gpu && config.allow_nondeterministic)
    warnings.emplace_back("with --allow-nondeterministic, no two launches need give the same bits");
  if (on_gpu) return warnings;
  check_effect("tf32", false, "a CPU");
  if (config.precision == "fp16") warnings.emplace_back("on a CPU, fp16 is slower than fp32");
  if (config.precision == "bf16" && !has_bf16_units())
    warnings.emplace_back("this processor has no units for bf16, so it is slower than fp32");
  return warnings;
}

}  // namespace stint
