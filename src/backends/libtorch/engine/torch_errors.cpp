#include "backends/libtorch/engine/torch_errors.hpp"

#include <c10/util/Exception.h>
#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint {
namespace {

/// libtorch has no type for this error, and graphs and scripts wrap it in their own.
void refuse_if_nondeterministic(std::string_view message) {
  const size_t end = message.find(" does not have a deterministic implementation");
  if (end == std::string_view::npos) return;
  message = message.substr(0, end);
  throw InputError(fmt::format(
      "{} has no repeatable kernel on this device. Write the model without it, or give up the same "
      "bits after a resume with --allow-nondeterministic",
      message.substr(message.rfind('\n') + 1)));
}

}  // namespace

void rethrow_plainly() {
  try {
    throw;
  } catch (const c10::OutOfMemoryError& error) {
    // After its figures comes advice for Python programs.
    const std::string text = error.what_without_backtrace();
    throw OutOfMemory(text.substr(0, text.find(". If reserved but")));
  } catch (const c10::Error& error) {
    refuse_if_nondeterministic(error.what_without_backtrace());
    throw Error(error.what_without_backtrace());
  } catch (const std::exception& error) {
    refuse_if_nondeterministic(error.what());
    throw;
  }
}

}  // namespace stint
