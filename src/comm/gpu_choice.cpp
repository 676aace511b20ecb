#include "comm/gpu_choice.hpp"

#include <fmt/format.h>

#include <map>

#include "base/environment.hpp"

namespace stint {
namespace {

/// For one rank on a GPU, which has nothing to move and so needs no NCCL.
class LoneTransport final : public Transport {
 public:
  LoneTransport(const Communicator& rank, std::unique_ptr<Device> gpu)
      : Transport(rank), gpu_(std::move(gpu)) {}

  Device& device() const override { return *gpu_; }
  std::string name() const override { return "no transport"; }

  void start_exchange(std::span<const Transfer> /*sends*/,
                      std::span<const Transfer> /*receives*/) override {}
  void start_reduce_scatter(std::span<float> /*buffer*/) override {}
  void finish() override {}
  void all_gather(std::span<float> /*buffer*/) override {}
  void merge(std::span<uint64_t> /*words*/) override {}

 private:
  std::unique_ptr<Device> gpu_;
};

}  // namespace

void prepare_gpu_environment() {
  // cuBLAS picks algorithms by its workspace size, so that must be the same in every launch.
  set_environment("CUBLAS_WORKSPACE_CONFIG", ":4096:8");
  // NCCL must allocate at start-up, before libtorch's cache can hold all of the memory.
  if (!environment("NCCL_RUNTIME_CONNECT")) set_environment("NCCL_RUNTIME_CONNECT", "0");
  // The transport needs blocking calls, and a site's setting would override its request.
  set_environment("NCCL_COMM_BLOCKING", "1");
}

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
  if (all.size() == 1) return std::make_unique<LoneTransport>(all, std::move(gpu));
  return make_nccl_transport(all, std::move(gpu),
                             std::cmp_less(visible.ids.size(), world.node().size()));
}

}  // namespace stint
