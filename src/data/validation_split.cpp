#include "data/validation_split.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

int64_t units_held_out(int64_t units, const SplitRule& rule) {
  if (units < 2) {
    throw InputError(
        fmt::format("the data has {}, which cannot be split for validation: use {}--val-path or "
                    "--val-fraction 0",
                    counted(units, rule.by), rule.by == "sample" ? "" : "another --split-by, "));
  }
  return std::clamp<int64_t>(std::llround(rule.fraction * static_cast<double>(units)), 1,
                             units - 1);
}

std::pair<Subset, Subset> split_units(int64_t units, const SplitRule& rule) {
  return Subset::split(units, units_held_out(units, rule), rule.seed);
}

std::pair<Dataset, Dataset> split_off_tail(const std::shared_ptr<const Source>& source,
                                           int64_t rows, Blocks blocks, SplitRule rule) {
  if (blocks.count() == 0) blocks.add({0, rows});
  rule.by = rule.keeps_blocks_whole ? "block" : "sample";
  const int64_t units = rule.keeps_blocks_whole ? blocks.count() : rows;
  const int64_t kept = units - units_held_out(units, rule);
  const int64_t cut = rule.keeps_blocks_whole ? blocks.rows_of(kept).begin : kept;
  const auto side = [&](Range wanted) {
    const auto own = std::make_shared<Blocks>();
    for (int64_t block = 0; block < blocks.count(); ++block) {
      if (const Range part = intersect(blocks.rows_of(block), wanted); !part.empty())
        own->add(part);
    }
    return Dataset{source, Subset::all(0), own};
  };
  return {side({0, cut}), side({cut, rows})};
}

}  // namespace

std::pair<Dataset, Dataset> split_for_validation(const std::shared_ptr<const Source>& source,
                                                 int64_t rows, const std::set<int64_t>& file_starts,
                                                 const Blocks& blocks, const SplitRule& rule) {
  if (rule.by == "tail") return split_off_tail(source, rows, blocks, rule);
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
