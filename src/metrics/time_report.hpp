#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/time_spent.hpp"

namespace stint {

/// What one rank measured over an interval of training.
struct RankTimes {
  TimeSpent spent{};
  int64_t lanes = 0;
  int64_t peak_bytes = 0;
  std::string host;

  std::string text() const;
  static RankTimes parse(const std::string& text);
};

/// Where the ranks' time went.
class TimeReport {
 public:
  explicit TimeReport(const std::vector<RankTimes>& ranks);

  /// Adds the fields of a `timing` record.
  void add_to(Json& record) const;
  /// For the log.
  std::string text() const;

 private:
  void find_slow_rank(const std::vector<RankTimes>& ranks);

  /// The mean over the ranks.
  TimeSpent spent_{};
  double total_ = 0;
  int64_t peak_bytes_ = 0;
  std::optional<size_t> slow_rank_;
  std::string slow_text_;
};

}  // namespace stint
