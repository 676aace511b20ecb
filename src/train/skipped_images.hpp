#pragma once

#include <set>
#include <utility>
#include <vector>

#include "base/stateful.hpp"
#include "comm/communicator.hpp"
#include "data/loader.hpp"
#include "sources/run_data.hpp"

namespace stint {

/// The images that a run has found not to decode. Each counts once, however often it comes up.
class SkippedImages final : public Stateful {
 public:
  /// Collective. Takes in what each rank skipped in one round, and names those that are new. Throws
  /// AgreedError if the run then has more than `allowed`.
  void add(const Communicator& ranks, bool validating, const std::vector<Skip>& own,
           int64_t allowed);

  /// Throws InputError if one has been repaired, which the data's identity may not show.
  void check_still_bad(const RunData& data) const;

  Json save() const override;
  void restore(const Json& state) override;

 private:
  /// Whether it is a validation image, and its row.
  std::set<std::pair<bool, int64_t>> rows_;
};

}  // namespace stint
