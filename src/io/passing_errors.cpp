#include "io/passing_errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace stint {

bool is_passing(int error) {
  constexpr std::array kPassing{EIO,       ESTALE,       ESHUTDOWN, ETIMEDOUT,  ENOTCONN, ECOMM,
                                EREMOTEIO, EHOSTUNREACH, EHOSTDOWN, ECONNRESET, EAGAIN};
  return std::ranges::count(kPassing, error) > 0;
}

void fail_with(int error, std::string_view operation, const std::string& path) {
  const std::string message =
      fmt::format("cannot {} {}: {}", operation, path, std::generic_category().message(error));
  if (is_passing(error)) throw PassingError(message);
  throw Error(message);
}

}  // namespace stint
