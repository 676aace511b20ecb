#include "stint/cli/main.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "app/cli/train_flags.hpp"
#include "app/jobs/own_program.hpp"
#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "comm/gpu_choice.hpp"
#include "comm/transport.hpp"
#include "comm/world.hpp"
#include "device/gpu.hpp"
#include "preempt/signals.hpp"
#include "sources/hdf5/hdf5_array.hpp"
#include "train/backend.hpp"

namespace stint {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(const Arguments&);
  std::string (*help)();
  /// Whether it needs the back end, which is slow to load.
  bool computes = false;
};

constexpr std::array kCommands{
    Command{"train", "Start, resume or recover a run", train_command, train_help, true},
    Command{"submit", "Queue a run or a sweep on Slurm", submit_command, submit_help, true},
    Command{"status", "Show how runs stand", status_command, status_help},
    Command{"report", "Draw a run or a sweep on one HTML page", report_command, report_help},
    Command{"eval", "Measure trained weights on data", eval_command, eval_help, true},
    Command{"predict", "Write a model's outputs to HDF5 or CSV", predict_command, predict_help,
            true},
    Command{"export", "Write weights as a folder for `from_pretrained`", export_command,
            export_help},
    Command{"compare", "Find where two runs part, and what differs", compare_command, compare_help},
    Command{"verify", "Check every checkpoint of a run", verify_command, verify_help},
    Command{"inspect", "Show what data holds, and how it would be read", inspect_command,
            inspect_help},
    Command{"pack", "Rewrite data as shuffled shards", pack_command, pack_help},
    Command{"selftest", "Try the ranks, devices and file system of a job", selftest_command,
            selftest_help, true},
    Command{"should-requeue", "Tell a batch script whether to launch again", requeue_command,
            requeue_help},
    Command{"choose-mpi", "Tell a batch script how to start the ranks", choose_mpi_command,
            choose_mpi_help},
    Command{"pin-gpu", "Tell a batch script which GPUs its job began on", pin_gpu_command,
            pin_gpu_help},
};

std::string overview() {
  std::string text =
      "Stint trains neural networks on preemptible clusters. Stop a run at any instant, restart\n"
      "it on any number of ranks, and it ends with the same weights.\n\n"
      "Usage: stint COMMAND [flags]\n\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<16}{}\n", command.name, command.summary);
  }
  return text + "\n`stint COMMAND --help` lists its flags; `stint --version` names the build.\n";
}

/// docs/flags.md
std::string reference() {
  std::string text =
      "# Flags\n\n`stint help --markdown` prints this page.\n\n## stint train\n\n"
      "Each flag is also a key of `--config`. A resume refuses a change to a fixed one, unless "
      "`--allow-change` names it.\nA TIME is 90s, 15m, 2.5h or 1-12:00:00, and a SIZE is 512M or "
      "4G. `--sweep FILE` and `--sweep-task N` choose\none run of a [sweep](slurm.md#a-sweep).\n" +
      train_flag_tables();
  for (const Command& command : std::span(kCommands).subspan(1))
    text += fmt::format("\n## stint {}\n\n```text\n{}```\n", command.name, command.help());
  return text;
}

std::string version_text() {
  load_backend();
  std::string gpus = "no CUDA or NCCL";
  if (!cuda_version().empty()) {
    const std::string nccl = nccl_version();
    gpus = fmt::format("CUDA {}\n{}", cuda_version(), nccl.empty() ? "no NCCL" : "NCCL " + nccl);
  }
  return fmt::format("stint {}\n{}\n{} in {}\nHDF5 {}\n{}\n", version(), backend_spec().name,
                     mpi_version(), mpi_library().string(), hdf5_version(), gpus);
}

int print_once(const std::string& text) {
  if (log::rank() == 0) fmt::print("{}", text);
  return 0;
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw InputError(fmt::format("unknown command '{}'. Did you mean '{}'?", name,
                               name.starts_with('-') ? "train" : nearest_name(name, names)));
}

int dispatch(const Arguments& words) {
  if (words.empty()) throw InputError("no command was given\n" + overview());
  const auto own_end = std::find(words.cbegin(), find_script(words), "--");
  const auto has = [&](const char* flag) {
    return std::find(words.cbegin(), own_end, flag) != own_end;
  };
  if (has("--version")) return print_once(version_text());
  const bool wants_help = has("--help") || has("-h") || words[0] == "help";
  // Help lists the back end's models if there is one.
  if (wants_help && words.size() > 1) failure_of(load_backend);
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (has("--markdown")) return print_once(reference());
    return print_once(words.size() > 1 ? find_command(words[1]).help() : overview());
  }
  const Command& command = find_command(words[0]);
  if (wants_help) return print_once(command.help());
  const bool takes_script = command.name == "train" || command.name == "submit";
  if (command.computes && !(takes_script && names_script(words))) load_backend();
  return command.run({words.begin() + 1, words.end()});
}

}  // namespace

bool computes_nothing(std::string_view command) {
  const auto* found = std::ranges::find(kCommands, command, &Command::name);
  return found != kCommands.end() && !found->computes;
}

void prepare_process() {
  process_seconds();
  install_signal_handlers();
}

int main(int argc, const char* const* argv) {
  prepare_process();
  take_over_from_wrapper();
  prepare_gpu_environment();
  log::set_rank(Launcher::detect().rank);
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    // Every rank has the same error, and rank 0 prints it. The others wait, because the launcher
    // kills rank 0 as soon as one of them exits.
    if (log::rank() != 0) std::this_thread::sleep_for(std::chrono::seconds(1));
    if (log::rank() == 0) log::write(log::Level::kError, error.what());
    return static_cast<int>(exit_code_of(error));
  }
}

}  // namespace stint
