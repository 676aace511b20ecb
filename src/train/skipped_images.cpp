#include "stint/train/skipped_images.hpp"

#include <nlohmann/json.hpp>

#include "stint/base/log.hpp"
#include "stint/base/text.hpp"

namespace stint {

void SkippedImages::add(const Communicator& ranks, bool validating, const std::vector<Skip>& own,
                        int64_t allowed) {
  std::string lines;
  for (const Skip& skip : own) lines += json_text(Json::array({skip.row, skip.reason})) + '\n';
  std::string all;
  for (const std::string& part : ranks.gather(lines)) all += part;
  for (const std::string& line : split(ranks.broadcast(all), '\n')) {
    if (line.empty()) continue;
    const Json skip = parse_json(line);
    if (!rows_.emplace(validating, skip[0]).second) continue;
    const std::string reason = skip[1];
    if (std::ssize(rows_) > allowed) {
      throw AgreedError(
          fmt::format("{}. That makes {}, and --max-bad-images is {}: raise it to skip them",
                      reason, counted(std::ssize(rows_), "bad image"), allowed),
          ExitCode::kBadInput);
    }
    log::warn("{}. It is skipped: {} of at most {}", reason, rows_.size(), allowed);
  }
}

Json SkippedImages::save() const { return rows_; }

void SkippedImages::restore(const Json& state) { state.get_to(rows_); }

}  // namespace stint
