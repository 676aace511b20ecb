#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/clock.hpp"

namespace stint::log {
namespace {

std::atomic<int> process_rank{0};
std::atomic<int> highest_silenced{-1};
std::atomic<int> status_terminal{-1};
std::atomic<double> last_line_time{-1};
std::atomic<void (*)(std::string_view, bool)> own_sink{nullptr};

/// The cursor goes back to the margin, so that other ranks' errors overwrite the line.
void put_status(std::string_view line) {
  // A notebook knows no erasing, so the line is overwritten with spaces.
  if (const auto sink = own_sink.load(); sink != nullptr)
    return status_terminal >= 0 ? sink(fmt::format("\r{:79}\r", line), false) : void();
  const std::string bytes = fmt::format("\r{}\033[K\r", line);
  if (const int terminal = status_terminal; terminal >= 0)
    std::ignore = ::write(terminal, bytes.data(), bytes.size());
}

template <typename Sink>
spdlog::logger& logger_for() {
  static spdlog::logger logger = [] {
    spdlog::logger made("stint", std::make_shared<Sink>());
    made.set_pattern("%Y-%m-%d %H:%M:%S.%e %v");
    return made;
  }();
  return logger;
}

}  // namespace

void set_rank(int rank) { process_rank = rank; }

int rank() { return process_rank; }

void silence(Level level) { highest_silenced = static_cast<int>(level); }

bool show_status(int terminal, std::string_view line) {
  constexpr double kTravelSeconds = 0.02;
  status_terminal = terminal;
  if (process_seconds() < last_line_time + kTravelSeconds) return false;
  put_status(line);
  return true;
}

void end_status() {
  put_status("");
  status_terminal = -1;
}

void redirect(void (*sink)(std::string_view, bool)) { own_sink = sink; }

bool is_redirected() { return own_sink != nullptr; }

bool has_status() { return status_terminal >= 0; }

void write(Level level, std::string_view message) {
  if (static_cast<int>(level) <= highest_silenced) return;
  put_status("");
  last_line_time = process_seconds();
  std::string text(message);
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::iscntrl(c) != 0 && c != '\n'; }, '?');
  if (const auto sink = own_sink.load(); sink != nullptr) {
    sink(text + '\n', level != Level::kInfo);
  } else if (level == Level::kInfo) {
    logger_for<spdlog::sinks::stdout_sink_mt>().info("INFO  rank {}: {}", rank(), text);
  } else {
    logger_for<spdlog::sinks::stderr_sink_mt>().info(
        "{} rank {}: {}", level == Level::kWarning ? "WARN " : "ERROR", rank(), text);
  }
}

}  // namespace stint::log
