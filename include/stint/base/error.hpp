#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace stint {

/// The process's exit codes. Job scripts depend on these numbers.
enum class ExitCode : int {
  kFinished = 0,
  kFailure = 1,
  kBadInput = 2,
  kRunDirectory = 3,
  kDiverged = 4,
  kRunAgain = 75,
};

/// A failure with a message for the user and the exit code that it leads to.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ExitCode code = ExitCode::kFailure)
      : std::runtime_error(message), code_(code) {}

  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

/// Bad flags, config or data.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(message, ExitCode::kBadInput) {}
};

/// The run directory is in use, or holds no usable checkpoint.
class RunDirectoryError : public Error {
 public:
  explicit RunDirectoryError(const std::string& message)
      : Error(message, ExitCode::kRunDirectory) {}
};

class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(message) {}
};

inline ExitCode exit_code_of(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr ? error->code() : ExitCode::kFailure;
}

/// Runs `work`, and returns what it threw, or null. For an error that has to wait its turn.
template <typename Work>
std::exception_ptr failure_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

}  // namespace stint
