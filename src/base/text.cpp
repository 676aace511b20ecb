#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace stint {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kSizeUnits = "BKMGT";
constexpr std::array<std::pair<std::string_view, double>, 5> kTimeUnits{
    {{"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}, {"ms", 1e-3}}};

template <typename Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

/// Splits "2.5h" into 2.5 and "h". The number must not be negative.
std::optional<std::pair<double, std::string>> parse_quantity(std::string_view text) {
  const size_t cut = text.find_last_of(kDigits) + 1;
  const auto number = parse_real(text.substr(0, cut));
  if (!number || *number < 0) return std::nullopt;
  return std::pair(*number, lower_case(trim(text.substr(cut))));
}

std::optional<double> parse_slurm_time(std::string_view text) {
  const auto days_and_rest = split(text, '-');
  auto fields = split(days_and_rest.back(), ':');
  if (days_and_rest.size() > 2 || fields.size() > 3) return std::nullopt;
  const bool has_days = days_and_rest.size() == 2;
  if (!has_days && fields.size() == 1) return std::nullopt;
  fields.insert(has_days ? fields.end() : fields.begin(), 3 - fields.size(), "0");
  fields.insert(fields.begin(), has_days ? days_and_rest.front() : "0");
  double seconds = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto field = parse_whole_text<uint32_t>(fields[i]);
    if (!field) return std::nullopt;
    seconds += *field * kTimeUnits.at(i).second;
  }
  return seconds;
}

/// Takes one character off the front, or a whole run of digits without its leading zeros.
std::string_view take_token(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
  std::string_view token = text.substr(0, std::max<size_t>(digits, 1));
  text.remove_prefix(token.size());
  while (token.size() > 1 && token.front() == '0') token.remove_prefix(1);
  return token;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char from : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (from == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<double> parse_real(std::string_view text) {
  const auto value = parse_whole_text<double>(trim(text));
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  std::string digits(trim(text));
  std::erase(digits, '_');
  if (const auto exact = parse_whole_text<int64_t>(digits)) return exact;
  const auto real = parse_real(digits);
  if (!real || *real != std::floor(*real) || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*real);
}

std::optional<double> parse_duration(std::string_view text) {
  if (const auto quantity = parse_quantity(text)) {
    for (const auto& [unit, seconds] : kTimeUnits) {
      if (quantity->second == unit && quantity->first < 1e12) return quantity->first * seconds;
    }
    return std::nullopt;
  }
  return parse_slurm_time(text);
}

std::optional<int64_t> parse_size(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity) return std::nullopt;
  const auto& [number, unit] = *quantity;
  for (size_t power = 0; power < kSizeUnits.size(); ++power) {
    const std::string letter = lower_case(kSizeUnits.substr(power, 1));
    if (unit == letter || (power > 0 && (unit == letter + "b" || unit == letter + "ib"))) {
      const double bytes = std::ldexp(number, static_cast<int>(10 * power));
      if (bytes < 0x1p62) return static_cast<int64_t>(bytes);
    }
  }
  return std::nullopt;
}

std::string duration_text(double seconds) {
  for (const auto& [unit, length] : kTimeUnits) {
    if (length > 1 && seconds >= length && std::fmod(seconds, length) == 0) {
      return fmt::format("{}{}", seconds / length, unit);
    }
  }
  return fmt::format("{}s", seconds);
}

std::string size_text(int64_t bytes) {
  size_t power = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && power + 1 < kSizeUnits.size(); ++power) bytes /= 1024;
  return fmt::format("{}{}", bytes, kSizeUnits[power]);
}

std::string rounded_duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::round(std::clamp(seconds, 0.0, 1e15)));
  if (whole < 10) return fmt::format("{:.1f} s", std::max(seconds, 0.0));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
  return fmt::format("{} d {} h", whole / 86400, whole / 3600 % 24);
}

std::string rounded_size_text(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  size_t power = 0;
  for (; amount >= 1024 && power + 1 < kSizeUnits.size(); ++power) amount /= 1024;
  return power == 0 ? counted(bytes, "byte")
                    : fmt::format("{:.1f} {}iB", amount, kSizeUnits[power]);
}

std::string rounded_count_text(double count) {
  constexpr std::string_view kUnits = "kMBT";
  size_t power = 0;
  for (; count >= 999.5 && power < kUnits.size(); ++power) count /= 1000;
  return power == 0 ? fmt::format("{:.0f}", count)
                    : fmt::format("{:.3g}{}", count, kUnits[power - 1]);
}

std::string metric_text(double value) {
  const bool is_plain = value == 0 || (std::abs(value) >= 0.01 && std::abs(value) < 1e9);
  return is_plain ? fmt::format("{:.4f}", value) : fmt::format("{:.4g}", value);
}

std::string short_list(const std::vector<std::string>& items, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most); ++i) text += (i > 0 ? ", " : "") + items[i];
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

std::string counted(int64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

bool natural_less(std::string_view a, std::string_view b) {
  std::string_view rest_a = a;
  std::string_view rest_b = b;
  while (!rest_a.empty() && !rest_b.empty()) {
    const std::string_view x = take_token(rest_a);
    const std::string_view y = take_token(rest_b);
    const bool numbers = kDigits.find(x[0]) != std::string_view::npos &&
                         kDigits.find(y[0]) != std::string_view::npos;
    if (numbers && x.size() != y.size()) return x.size() < y.size();
    if (x != y) return x < y;
  }
  return rest_a.empty() && rest_b.empty() ? a < b : rest_a.empty();
}

std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
  // A name that holds the whole word, as "batch-size" holds "batch", beats any few edits.
  return std::ranges::min(names, {}, [&](const std::string& name) {
    const size_t distance = edit_distance(word, name);
    const bool holds = word.size() >= 3 && name.find(word) != std::string::npos;
    return std::pair(holds ? 1 : distance, distance);
  });
}

}  // namespace stint
