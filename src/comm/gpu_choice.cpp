#include "stint/comm/gpu_choice.hpp"

#include <fmt/format.h>

#include <map>

namespace stint {

std::optional<int> choose_gpu(const Communicator& all, const Communicator& node,
                              const std::string& wanted, const GpuList& visible) {
  if (!all.any(!visible.ids.empty()) && wanted == "auto") return std::nullopt;
  try {
    all.agree([&] {
      if (!visible.ids.empty()) return;
      throw Error(wanted == "auto" ? "some ranks see a GPU and some do not: give each one, or use "
                                     "--device cpu. Why not: " +
                                         visible.why_none
                                   : "--device cuda finds no GPU: " + visible.why_none);
    });
  } catch (const AgreedError& error) {
    throw MissingGpu(error.what());
  }
  const int place = node.rank() % static_cast<int>(visible.ids.size());
  const std::vector<std::string> chosen = all.gather(visible.ids[place]);
  all.on_root([&] {
    std::map<std::string, size_t> users;
    for (size_t rank = 0; rank < chosen.size(); ++rank) {
      const auto [user, is_first] = users.emplace(chosen[rank], rank);
      if (is_first) continue;
      throw InputError(fmt::format(
          "ranks {} and {} would share the GPU {}: start one rank per GPU, or use --device cpu",
          user->second, rank, chosen[rank]));
    }
  });
  return place;
}

std::unique_ptr<Transport> open_transport(const World& world, const std::string& wanted) {
  const Communicator& all = world.all();
  if (wanted == "cpu") return make_mpi_transport(all);
  GpuList visible;
  all.agree([&] { visible = list_gpus(); });
  const std::optional<int> place = choose_gpu(all, world.node(), wanted, visible);
  if (!place) return make_mpi_transport(all);
  std::unique_ptr<Device> gpu;
  all.agree([&] { gpu = open_gpu(*place); });
  if (all.size() == 1) return make_lone_transport(all, std::move(gpu));
  return make_nccl_transport(all, std::move(gpu),
                             std::cmp_less(visible.ids.size(), world.node().size()));
}

}  // namespace stint
