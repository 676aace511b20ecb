#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "data.hpp"
#include "data/data_identity.hpp"
#include "device/cpu.hpp"
#include "device/gpu.hpp"
#include "objective/metrics.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/signals.hpp"
#include "preempt/stop_watcher.hpp"
#include "preempt/watchdog.hpp"
#include "python_backend.hpp"
#include "run/config_builder.hpp"
#include "run/launch.hpp"
#include "run/plan.hpp"

namespace stint {
namespace {

/// Later layers of settings override earlier ones. Each is a name for messages, and a map.
TrainConfig config_of(nb::handle layers) {
  ConfigBuilder builder;
  for (const Json& layer : from_python(layers)) {
    if (layer[1].is_string()) {
      builder.add_file(std::filesystem::absolute(layer[1].get<std::string>()));
    } else {
      builder.add_map(layer[1], layer[0].get<std::string>(), /*is_users=*/false);
    }
  }
  return builder.build();
}

/// PyTorch's caching allocator holds the core's memory too, so neither starves the other.
Memory allocate_in_torch(size_t bytes, int index) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object address =
        nb::module_::import_("torch").attr("cuda").attr("caching_allocator_alloc")(bytes, index);
    return {at_address(nb::cast<uintptr_t>(address)), [](void* memory) {
              const nb::gil_scoped_acquire again;
              failure_of([&] {
                const nb::object cuda = nb::module_::import_("torch").attr("cuda");
                // The core's other streams may still be using it.
                cuda.attr("synchronize")();
                cuda.attr("caching_allocator_delete")(reinterpret_cast<uintptr_t>(memory));
              });
            }};
  } catch (const nb::python_error& error) {
    throw OutOfMemory(nb::str(error.value()).c_str());
  }
}

/// The core keeps only the order of the rows, and Python reads them.
RunData load_for(nb::handle session, const TrainConfig& config, DataRequest request) {
  RunData data;
  data.resolved = request.config;
  request.for_gpu = false;
  if (!request.config.path.empty())
    data = load_run_data(python_world(), request, stop_if_signalled);
  Json facts;
  in_python(session, [&] {
    const auto rows_of = [&](const Dataset& dataset) {
      return dataset.size() > 0 ? nb::cast(FileRows{dataset, config.seed}) : nb::none();
    };
    facts = from_python(session.attr("load_data")(rows_of(data.train), rows_of(data.validation)));
  });
  if (data.train.size() == 0) {
    data.train =
        blank_rows(facts["samples"].is_null() ? kEndless : facts["samples"].get<int64_t>());
    facts["identity"]["version"] = kIdentityVersion;
    data.identity = json_text(facts["identity"]);
  } else {
    Json identity = parse_json(data.identity);
    identity.update(facts["identity"]);
    data.identity = json_text(identity);
    if (facts["samples"].is_null()) data.train = blank_rows(kEndless);
  }
  data.train.source = blank_rows(0).source;
  data.train.moves_windows = false;
  data.validation = blank_rows(facts["val_samples"]);
  data.schema = data.train.source->schema();
  data.notes.push_back(facts["note"]);
  return data;
}

BackendSpec spec_of(nb::handle session) {
  const Json facts = from_python(session.attr("describe")());
  return {
      .name = facts["backend"],
      .create =
          [=](const BackendRequest& request) { return make_python_backend(session, request); },
      .model_names = [] { return std::vector<std::string>{kScriptModel}; },
      .libraries =
          [=](const Device&) { return facts["code"].get<std::map<std::string, std::string>>(); },
      .objects = [=] { return facts["objects"]; }};
}

/// `age` is the time of this launch that has passed already.
int train(nb::handle session, nb::handle layers, double age) {
  const World& world = python_world();
  const TrainConfig config = config_of(layers);
  registered_backend() = spec_of(session);
  gpu_allocator = allocate_in_torch;
  process_clock_shift += age - process_seconds();
  phases().step = 0;
  const nb::gil_scoped_release release;
  const ScopedSignalHandlers signals;
  watch_this_thread(phases().main);
  const Watchdog watchdog(config.hang_timeout, world.all().is_root());
  const Phase phase("starting or ending");
  try {
    check_ranks_agree(world.all(), config);
    return static_cast<int>(launch_with(world, config, [&](const DataRequest& request) {
      return load_for(session, config, request);
    }));
  } catch (const AgreedError&) {
    throw;
  } catch (const std::exception& error) {
    if (world.all().size() == 1) throw Error(error.what(), exit_code_of(error));
    log::write(log::Level::kError,
               fmt::format("after step {}: {}", phases().step.load(), error.what()));
    if (exit_code_of(error) == ExitCode::kBadInput)
      record_lasting_failure(posix_file_system(), config.run_dir, error.what());
    world.abort(exit_code_of(error));
  }
}

/// All rows of `--data-path`, for `evaluate` and `predict`.
FileRows open_files(nb::handle layers, bool needs_targets) {
  const TrainConfig config = config_of(layers);
  DataRequest request = data_request({.config = config, .uses_all_data = true}, cpu_device());
  request.config.val_fraction = 0;
  request.config.label_order =
      request.config.label_order == "auto" ? "sorted" : request.config.label_order;
  if (!needs_targets) request.kind = TargetKind::kNone;
  const RunData data = load_run_data(python_world(), request, [] {});
  const auto names = parse_json(data.identity).value("class_names", std::vector<std::string>());
  if (needs_targets && !names.empty() && config.data.class_names.empty()) {
    throw AgreedError(
        fmt::format("the data has the classes {}, and the model does not say how it numbers them: "
                    "give all that it trained on, in order, as class_names",
                    short_list(names)),
        ExitCode::kBadInput);
  }
  return {data.validation, config.seed};
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def("resolve",
             [](nb::handle layers) { return to_python(settings_of(config_of(layers))); });
  module.def("lower_is_better",
             [](nb::handle layers) { return config_of(layers).criterion().lower_is_better; });
  module.def("record_lasting_failure", [](nb::handle layers, const std::string& reason) {
    const Path run = config_of(layers).run_dir;
    failure_of([&] { posix_file_system().make_directories(run); });
    record_lasting_failure(posix_file_system(), run, reason);
  });
  module.def("train", train);
  module.def("open_files", open_files);
  module.def("merging_of", [](const std::string& name) {
    const Merging merging = merging_of(name);
    if (merging == Merging::kSquare) return "square";
    if (merging == Merging::kLogarithm) return "logarithm";
    return merging == Merging::kImpossible ? "impossible" : "mean";
  });
  module.def("note_progress", note_progress);
  nb::class_<ComputeThreads>(module, "ComputeThreads").def(nb::init<int>());
}

}  // namespace stint
