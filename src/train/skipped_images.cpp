#include "train/skipped_images.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "base/text.hpp"
#include "io/passing_errors.hpp"

namespace stint {

void SkippedImages::add(const Communicator& ranks, bool validating, const std::vector<Skip>& own,
                        int64_t allowed) {
  std::string lines;
  for (const Skip& skip : own) lines += json_text(Json::array({skip.row, skip.reason})) + '\n';
  for (const std::string& line : split(ranks.join(lines), '\n')) {
    if (line.empty()) continue;
    const Json skip = parse_json(line);
    if (rows_.contains({validating, skip[0]})) continue;
    const std::string reason = skip[1];
    if (std::ssize(rows_) >= allowed) {
      throw AgreedError(
          fmt::format("{}. That makes {}, and --max-bad-images is {}: raise it to skip them",
                      reason, counted(std::ssize(rows_) + 1, "bad image"), allowed),
          ExitCode::kBadInput);
    }
    rows_.emplace(validating, skip[0]);
    log::warn("{}. It is skipped: {} of at most {}", reason, rows_.size(), allowed);
  }
}

void SkippedImages::check_still_bad(const RunData& data) const {
  for (const auto& [validating, row] : rows_) {
    const auto& source = (validating ? data.validation : data.train).source;
    if (!source || refusal_of([&] { source->open(row); })) continue;
    throw InputError(
        fmt::format("{} was skipped by this run and now decodes, which would change the result. "
                    "Put the old file back, or go on with --allow-change data",
                    source->name_of(row)));
  }
}

Json SkippedImages::save() const { return rows_; }

void SkippedImages::restore(const Json& state) { state.get_to(rows_); }

}  // namespace stint
