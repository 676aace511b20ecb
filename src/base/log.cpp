#include "stint/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <memory>

namespace stint::log {
namespace {

std::atomic<int> process_rank{0};
std::atomic<bool> silenced{false};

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

void silence() { silenced = true; }

void write(Level level, std::string_view message) {
  if (silenced && level != Level::kError) return;
  if (level == Level::kInfo) {
    logger_for<spdlog::sinks::stdout_sink_mt>().info("INFO  rank {}: {}", rank(), message);
  } else {
    logger_for<spdlog::sinks::stderr_sink_mt>().info(
        "{} rank {}: {}", level == Level::kWarning ? "WARN " : "ERROR", rank(), message);
  }
}

}  // namespace stint::log
