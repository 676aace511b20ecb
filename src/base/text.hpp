#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Numbers, durations and sizes as users write them, and helpers for messages.
namespace stint {

/// A finite number, such as `0.5` or `1e-3`.
std::optional<double> parse_real(std::string_view text);
/// An integer, also when written as `1e6` or `10_000`.
std::optional<int64_t> parse_integer(std::string_view text);
/// Seconds, from `500ms`, `90s`, `15m`, `2.5h`, `2d`, or Slurm's `MM:SS`, `HH:MM:SS`, `D-HH`,
/// `D-HH:MM` and `D-HH:MM:SS`. A bare number is refused: Slurm would read minutes, people seconds.
std::optional<double> parse_duration(std::string_view text);
/// Bytes, from `100B`, `64K`, `512M`, `4G` or `1T`, in powers of 1024; `4GB` and `4GiB` mean `4G`.
std::optional<int64_t> parse_size(std::string_view text);

/// Exact forms, which the parsers above read back.
std::string duration_text(double seconds);
std::string size_text(int64_t bytes);
/// "4.2 s", "3 min 05 s", "2 h 10 min", "3 d 4 h"
std::string rounded_duration_text(double seconds);
/// "7.5 MiB"
std::string rounded_size_text(int64_t bytes);
/// "950", "76.8k", "1.25B"
std::string rounded_count_text(double count);
/// "0.1234", or "8.7e-07" where that would hide its digits.
std::string metric_text(double value);

/// The first few, with commas between, and how many more there are.
std::string short_list(const std::vector<std::string>& items, size_t most = 8);

/// "1 rank", "2 ranks", "2 launches"
std::string counted(int64_t count, std::string_view noun);

std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);
std::string lower_case(std::string_view text);
/// Orders runs of digits by their value, so `shard2` comes before `shard10`.
bool natural_less(std::string_view a, std::string_view b);
/// The name that takes the fewest edits to reach from `word`. `names` must not be empty.
std::string nearest_name(std::string_view word, const std::vector<std::string>& names);

}  // namespace stint
