#pragma once

#include <optional>
#include <span>
#include <string>

#include "data/schema.hpp"

namespace stint {

/// Which numbers may be class labels.
struct LabelRule {
  int64_t limit = kMostClasses;
  std::optional<int64_t> ignored = std::nullopt;

  bool allows(double label) const;
  /// Throws InputError. `where` is what has the label.
  [[noreturn]] void refuse(const std::string& where, double label) const;
};

/// What is kept of many labels, for the checks on them. The order of adding makes no difference.
struct LabelSummary {
  /// The largest label + 1, and the next largest + 1. 0 for none.
  int64_t classes = 0;
  int64_t next_classes = 0;
  /// One for each label modulo 64. Two sets that share no bit share no label.
  int64_t bits = 0;

  void add(int64_t label);
  void add(std::span<const int64_t> labels, int64_t ignored);
  void add(const LabelSummary& other);
};

/// For each position of some rows of this shape, where its one 1 lies along `axis`. It stops before
/// the first position that has anything but 0s and one 1.
std::vector<int64_t> one_hot_labels(std::span<const double> values, const Shape& row, size_t axis);

/// "train", "val" or "test" for a word such as `Training`, and else empty.
std::string split_named(std::string_view word);

}  // namespace stint
