#include "run/lane_plan.hpp"

#include <nlohmann/json.hpp>

#include <bit>

#include "base/log.hpp"
#include "base/range.hpp"
#include "base/text.hpp"
#include "device/cpu.hpp"
#include "io/process_table.hpp"
#include "run/config_file.hpp"
#include "run/options.hpp"

namespace stint {
namespace {

int64_t count_bits(const std::vector<uint64_t>& mask) {
  int64_t count = 0;
  for (const uint64_t word : mask) count += std::popcount(word);
  return count;
}

std::optional<int64_t> count_in(const Json& settings, const char* name) {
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
  const int64_t shared = std::min(count_bits(cores), cpu_quota().value_or(INT64_MAX));
  return world.all().min(std::max<int64_t>(1, std::min(own, shared / world.node().size())));
}

Json first_choices(const World& world, const TrainConfig& config) {
  const int64_t cores = share_of_cores(world);
  return {{"batch-size", config.batch_size},
          {"grad-accum", config.grad_accum},
          {"global-batch-size", config.global_batch_size.value_or(
                                    world.all().size() * config.grad_accum * config.batch_size)},
          {"threads", config.threads.value_or(cores)}};
}

void plan_lanes_and_threads(const World& world, FileSystem& files, const Json* saved,
                            TrainConfig& config) {
  // A launch that was killed before its first checkpoint has left its choices.
  const auto on_disk = [&] {
    const std::string note = files.read_note(Path(config.run_dir) / kLanesFile);
    const Json own = read_own_config(files, config.run_dir);
    return own.empty() && !note.empty() ? note : json_text(own);
  };
  const Json earlier = saved != nullptr ? *saved : parse_json(world.all().from_root(on_disk));
  if (!config.global_batch_size) {
    const auto global = count_in(earlier, "global-batch-size");
    const auto batch = count_in(earlier, "batch-size");
    const bool inherit =
        global && batch && global >= batch && count_in(earlier, "grad-accum") == config.grad_accum;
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
  const int64_t threads = config.threads.value_or(count_in(earlier, "threads").value_or(share));
  if (threads > share) {
    log::warn("{} per rank on {} will be slow. Another --threads would change the bits",
              counted(threads, "thread"), counted(share, "core"));
  }
  config.threads = threads;
}

}  // namespace stint
