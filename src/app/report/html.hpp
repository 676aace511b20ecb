#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace stint {

/// Markup. Text gets into it only through `html`, which escapes it.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

template <typename T>
auto as_markup(const T& value) {
  if constexpr (std::is_same_v<T, Html>) {
    return value.markup;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    std::string escaped;
    for (const char c : std::string_view(value)) {
      if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
        escaped += fmt::format("&#{};", static_cast<int>(c));
      } else {
        escaped += static_cast<unsigned char>(c) < ' ' && c != '\n' ? '?' : c;
      }
    }
    return escaped;
  }
}

/// `fmt::format`, in which every argument but Html stays text.
template <typename... Args>
Html html(fmt::format_string<decltype(as_markup(std::declval<Args>()))...> format,
          const Args&... args) {
  return {fmt::format(format, as_markup(args)...)};
}

}  // namespace stint
