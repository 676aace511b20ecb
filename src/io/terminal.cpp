#include "stint/io/terminal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>

#include <filesystem>

#include "stint/base/environment.hpp"
#include "stint/io/process_table.hpp"

namespace stint {

Descriptor open_terminal(bool under_launcher) {
  if (::isatty(STDOUT_FILENO) == 0 || environment("TERM").value_or("dumb") == "dumb")
    return Descriptor();
  const int writer = under_launcher && !environment("SLURM_PTY_PORT")
                         ? nearest_ancestor({"mpirun", "mpiexec", "prterun", "orterun"})
                         : ::getpid();
  const std::string path = fmt::format("/proc/{}/fd/1", writer);
  std::error_code unknown;
  if (!std::filesystem::is_character_file(path, unknown)) return Descriptor();
  Descriptor output(::open(path.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return ::isatty(output.get()) != 0 ? std::move(output) : Descriptor();
}

int terminal_columns(const Descriptor& terminal) {
  winsize size{};
  return ::ioctl(terminal.get(), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace stint
