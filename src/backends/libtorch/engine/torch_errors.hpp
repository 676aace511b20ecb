#pragma once

#include <exception>

namespace stint {

/// Throws the exception that is being handled, in words for someone who trains a model.
[[noreturn]] void rethrow_plainly();

template <typename Work>
auto with_plain_errors(Work work) {
  try {
    return work();
  } catch (const std::exception&) {
    rethrow_plainly();
  }
}

}  // namespace stint
