#include "app/jobs/script_launch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "app/jobs/own_program.hpp"
#include "base/environment.hpp"
#include "io/subprocess.hpp"
#include "preempt/signals.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/options.hpp"

namespace stint {

void become_script(const TrainConfig& config) {
  const ScriptConfig& script = config.script;
  const std::string file = script.copy.empty() ? script.path : script.copy;
  if (!is_plain_file(file))
    throw InputError(
        file.empty()
            ? "this run was trained from a notebook or a shell, so there is no script to run"
            : "there is no script " + file);
  set_environment("STINT_SETTINGS", json_text(given_settings_of(config)).c_str());
  std::vector<std::string> words{own_python(), "-m", "stint.script", file, script.path};
  for (const auto* list : {&script.arguments, &script.more_arguments})
    words.insert(words.end(), list->begin(), list->end());
  // A request to stop waits until Python can take it.
  sigset_t held;
  sigemptyset(&held);
  for (const StopSignal& signal : kStopSignals) sigaddset(&held, signal.number);
  ::sigprocmask(SIG_BLOCK, &held, nullptr);
  stop_if_signalled();
  ::execvp(words.front().c_str(), c_strings(words).data());
  throw InputError(
      fmt::format("cannot run {}: {}", words.front(), std::generic_category().message(errno)));
}

}  // namespace stint
