#include "run/model_files.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "run/config_file.hpp"
#include "train/backend.hpp"

namespace stint {
namespace {

auto model_flags(auto& config) {
  return std::array{std::pair{"model", &config.model.name},
                    std::pair{"eval-model", &config.model.eval_file}};
}

}  // namespace

Json find_model_files(const Communicator& ranks, TrainConfig& config) {
  Json digests = Json::object();
  for (const auto& [flag, path] : model_flags(config)) {
    if (!is_model_file(*path)) continue;
    const Path copy = Path(config.run_dir) / copy_name(flag, *path);
    if (ranks.any(!leads_anywhere(*path) && leads_anywhere(copy))) {
      log::info("{} is gone, so the run's own copy is used", *path);
      *path = copy;
    }
    std::string digest;
    ranks.agree_patiently([&] { digest = backend_spec().model_file_digest(*path); });
    if (ranks.any(ranks.broadcast(digest) != digest))
      throw AgreedError(*path + " differs between nodes: copy it again", ExitCode::kBadInput);
    digests[flag] = digest;
  }
  return digests;
}

void copy_model_files(FileSystem& files, CheckpointStore& store, const TrainConfig& config,
                      bool may_replace) {
  for (const auto& [flag, path] : model_flags(config)) {
    if (!is_model_file(*path)) continue;
    const std::string name = copy_name(flag, *path);
    const Path copy = Path(config.run_dir) / name;
    if (files.exists(copy) && !may_replace) continue;
    const auto original = files.open(*path);
    if (is_plain_file(copy) && checksum_of(*files.open(copy)) == checksum_of(*original)) continue;
    store.make_way(name);
    store.publish(name, *original);
  }
}

}  // namespace stint
