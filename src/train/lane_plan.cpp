#include "stint/train/lane_plan.hpp"

#include <nlohmann/json.hpp>

#include <bit>

#include "stint/base/log.hpp"
#include "stint/base/range.hpp"
#include "stint/base/text.hpp"
#include "stint/config/config_file.hpp"
#include "stint/config/options.hpp"
#include "stint/config/yaml.hpp"
#include "stint/device/cpu.hpp"

namespace stint {
namespace {

int64_t count_bits(const std::vector<uint64_t>& mask) {
  int64_t count = 0;
  for (const uint64_t word : mask) count += std::popcount(word);
  return count;
}

/// What a launch that was killed before its first checkpoint settled.
Json settings_on_disk(const Communicator& ranks, FileSystem& files, const Path& run_directory) {
  return parse_json(ranks.from_root([&] {
    const Path path = run_directory / kConfigFile;
    return json_text(is_own_config_file(files, path) ? read_yaml_map(path) : Json::object());
  }));
}

std::optional<int64_t> positive(const Json& settings, const char* name) {
  const auto value = parse_integer(setting_text(settings.value(name, Json())));
  return value > 0 ? value : std::nullopt;
}

void warn_of_idle_ranks(int64_t lanes, int64_t ranks) {
  if (lanes < ranks) {
    log::warn("{} of {} ranks have no lane and only help with the update: the run has {}",
              ranks - lanes, ranks, counted(lanes, "lane"));
  } else if (lanes % ranks != 0) {
    log::warn("{} lanes do not divide among {} ranks: some wait while others run {}", lanes, ranks,
              divide_up(lanes, ranks));
  }
}

}  // namespace

int64_t share_of_cores(const World& world) {
  std::vector<uint64_t> cores = allowed_cores();
  const int64_t own = count_bits(cores);
  world.node().merge_bits(cores);
  return world.all().min(
      std::max<int64_t>(1, std::min(own, count_bits(cores) / world.node().size())));
}

void settle_lanes_and_threads(const World& world, FileSystem& files, const Json* saved,
                              TrainConfig& config) {
  const Json earlier =
      saved != nullptr ? *saved : settings_on_disk(world.all(), files, config.run_dir);
  if (!config.global_batch_size) {
    const auto global = positive(earlier, "global-batch-size");
    const auto batch = positive(earlier, "batch-size");
    const bool inherit =
        global && batch && global >= batch && positive(earlier, "grad-accum") == config.grad_accum;
    const int64_t lanes = inherit ? *global / *batch : world.all().size() * config.grad_accum;
    config.global_batch_size = lanes * config.batch_size;
  }
  if (config.sync_bn && config.lanes() % world.all().size() != 0) {
    throw AgreedError(
        fmt::format(
            "--sync-bn needs as many lanes on each rank, and {} do not divide among {} ranks",
            counted(config.lanes(), "lane"), world.all().size()),
        ExitCode::kBadInput);
  }
  warn_of_idle_ranks(config.lanes(), world.all().size());

  const int64_t share = share_of_cores(world);
  const int64_t threads = config.threads.value_or(positive(earlier, "threads").value_or(share));
  if (threads > share) {
    log::warn("{} per rank on {} will be slow. Another --threads would change the bits",
              counted(threads, "thread"), counted(share, "core"));
  }
  config.threads = threads;
}

ComputeSettings compute_settings(const TrainConfig& config, const Device& device) {
  return {static_cast<int>(config.threads.value_or(1)), config.tf32,
          !(device.is_gpu() && config.allow_nondeterministic)};
}

void advising_on_memory(const TrainConfig& config, const std::function<void()>& work) {
  try {
    work();
  } catch (const OutOfMemory& error) {
    if (config.batch_size == 1) throw;
    const int64_t global = config.lanes() * config.batch_size;
    int64_t smaller = config.batch_size / 2;
    while (global % smaller != 0) --smaller;
    throw Error(fmt::format(
        "{}\nSmaller lanes need less memory, and keep the global batch: try --batch-size {} "
        "--global-batch-size {}{}. If the run has a checkpoint, add --allow-change batch-size",
        error.what(), smaller, global,
        config.schedule.scale_lr ? fmt::format(" --lr {}, since --scale-lr goes by the lanes",
                                               config.schedule.lr * static_cast<double>(smaller) /
                                                   static_cast<double>(config.batch_size))
                                 : ""));
  }
}

}  // namespace stint
