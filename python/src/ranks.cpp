#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/log.hpp"
#include "bridge.hpp"
#include "comm/gpu_choice.hpp"
#include "device/gpu.hpp"
#include "run/lane_plan.hpp"

namespace stint {
namespace {

/// Whether MPI is Stint's to end.
bool owns_mpi = false;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

nb::list all_gather(const nb::bytes& own) {
  const Communicator& ranks = python_world().all();
  std::vector<uint64_t> sizes(ranks.size());
  sizes[ranks.rank()] = own.size();
  const std::string all = without_gil([&, text = text_of(own)] {
    ranks.merge_bits(sizes);
    return std::ranges::max(sizes) > 0 ? ranks.join(text) : "";
  });
  nb::list parts;
  const char* next = all.data();
  for (const uint64_t size : sizes) parts.append(nb::bytes(std::exchange(next, next + size), size));
  return parts;
}

}  // namespace

const World& python_world() {
  static const World world = [] {
    owns_mpi = !mpi_is_started();
    prepare_gpu_environment();
    World started;
    log::set_rank(started.all().rank());
    return started;
  }();
  return world;
}

void bind_ranks(nb::module_& module) {
  module.def("launcher", [] {
    const Launcher launcher = Launcher::detect();
    return std::pair(launcher.rank, launcher.size);
  });
  module.def("start", [] {
    const Communicator& ranks = python_world().all();
    ranks.agree([&] { check_one_world(Launcher::detect(), ranks.size()); });
    return std::pair(ranks.rank(), ranks.size());
  });
  module.def("finish", [] {
    if (std::exchange(owns_mpi, false)) python_world().finish();
  });
  module.def("abort", [](int code) { python_world().abort(static_cast<ExitCode>(code)); });
  module.def("all_gather", all_gather);
  module.def("broadcast", [](const nb::bytes& own) {
    const std::string text =
        without_gil([text = text_of(own)] { return python_world().all().broadcast(text); });
    return nb::bytes(text.data(), text.size());
  });
  module.def("share_of_cores", [] { return share_of_cores(python_world()); });
  module.def("choose_gpu", [](const std::string& wanted) {
    const World& world = python_world();
    if (wanted == "cpu") return -1;
    GpuList gpus;
    world.all().agree([&] { gpus = list_gpus(); });
    return choose_gpu(world.all(), world.node(), wanted, gpus).value_or(-1);
  });
}

}  // namespace stint
