#include "data/validation_split.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::pair<Subset, Subset> split_units(int64_t units, const SplitRule& rule) {
  if (units < 2) {
    throw InputError(
        fmt::format("the data has {}, which cannot be split for validation: use {}--val-path or "
                    "--val-fraction 0",
                    counted(units, rule.by), rule.by == "sample" ? "" : "another --split-by, "));
  }
  const int64_t held_out = std::llround(rule.fraction * static_cast<double>(units));
  return Subset::split(units, std::clamp<int64_t>(held_out, 1, units - 1), rule.seed);
}

}  // namespace

std::pair<Dataset, Dataset> split_for_validation(const std::shared_ptr<const Source>& source,
                                                 int64_t rows, const std::set<int64_t>& file_starts,
                                                 const Blocks& blocks, const SplitRule& rule) {
  if (rule.by == "sample") {
    const auto [train, validation] = split_units(rows, rule);
    return {{source, train}, {source, validation}};
  }
  // Each unit is a range of blocks.
  std::vector<Range> units;
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const int64_t row = blocks.rows_of(block).begin;
    if (rule.by == "block" || file_starts.contains(row)) units.push_back({block, block});
    ++units.back().end;
  }
  const auto side = [&](const Subset& chosen) {
    const auto own = std::make_shared<Blocks>();
    for (int64_t i = 0; i < chosen.size(); ++i) {
      const Range unit = units[chosen.row(i)];
      for (int64_t block = unit.begin; block < unit.end; ++block) own->add(blocks.rows_of(block));
    }
    return Dataset{source, Subset::all(0), own};
  };
  const auto [train, validation] = split_units(std::ssize(units), rule);
  return {side(train), side(validation)};
}

}  // namespace stint
