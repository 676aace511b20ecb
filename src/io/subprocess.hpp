#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stint {

/// `NAME=value` entries.
using Environment = std::vector<std::string>;

Environment current_environment();

/// Null-terminated pointers to the words, which must outlive them.
std::vector<char*> c_strings(const std::vector<std::string>& words);

/// A wait status as a shell gives it: 128 + N for a death by signal N.
int shell_code(int wait_status);

struct ProgramResult {
  int code;
  std::string output;
};

struct ProgramOptions {
  Environment environment = current_environment();
  /// After this many seconds the program is killed.
  std::optional<double> timeout;
  bool hide_errors = false;
};

/// Runs a program from PATH, with no shell between, and collects its standard output. Nothing if it
/// cannot be started.
std::optional<ProgramResult> run_program(const std::vector<std::string>& words,
                                         const ProgramOptions& options);

}  // namespace stint
