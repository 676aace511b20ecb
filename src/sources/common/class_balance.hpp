#pragma once

#include <fmt/format.h>

#include <map>
#include <utility>

#include "base/checksum.hpp"
#include "data/schema.hpp"
#include "io/table.hpp"

namespace stint {

/// Counts labels as they go by.
class ClassBalance {
 public:
  explicit ClassBalance(int64_t ignored) : ignored_(ignored) {}

  void add(Bytes labels) {
    for (const int64_t label : std::span(reinterpret_cast<const int64_t*>(labels.data()),
                                         labels.size() / sizeof(int64_t))) {
      if (label == ignored_) continue;
      ++counts_[label];
      ++total_;
      changes_ += std::exchange(last_, label) != label ? 1 : 0;
    }
  }

  void print(const Classes& classes, int64_t files) const {
    constexpr size_t kMostListed = 30;
    const bool sorted =
        counts_.size() > 1 && changes_ * 10 < total_ && changes_ < 4 * std::ssize(counts_) * files;
    fmt::print("\n{} of {} classes occur{}\n", counts_.size(), classes.count,
               sorted ? "; the rows are sorted by class" : "");
    std::vector<Row> rows{{"CLASS", "ROWS", "SHARE"}};
    for (const auto& [label, count] : counts_) {
      if (rows.size() > kMostListed) break;
      rows.push_back(
          {classes.names.empty() ? std::to_string(label)
                                 : fmt::format("{} {}", label, classes.names[label]),
           std::to_string(count),
           fmt::format("{:.1f}%", 100 * static_cast<double>(count) / static_cast<double>(total_))});
    }
    print_table(rows);
  }

 private:
  int64_t ignored_;
  std::map<int64_t, int64_t> counts_;
  int64_t total_ = 0;
  int64_t changes_ = 0;
  int64_t last_ = -1;
};

}  // namespace stint
