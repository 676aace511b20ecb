#include "sources/common/labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {

bool LabelRule::allows(double label) const {
  return label == std::floor(label) && ((label >= 0 && label < static_cast<double>(limit)) ||
                                        (ignored && label == static_cast<double>(*ignored)));
}

void LabelRule::refuse(const std::string& where, double label) const {
  throw InputError(fmt::format(
      "{} has the label {}, but {}", where, label,
      label == std::floor(label)
          ? fmt::format("classes go from 0 to {}. To leave such labels out, give --ignore-label "
                        "{}. If they are a class, number the classes from 0",
                        limit - 1, label)
          : "a class is a whole number. For real-valued targets use --loss mse"));
}

void LabelSummary::add(int64_t label) {
  if (label < 0) return;
  bits |= static_cast<int64_t>(uint64_t{1} << (static_cast<uint64_t>(label) % 64));
  if (label + 1 == classes) return;
  next_classes = std::max(next_classes, std::min(classes, label + 1));
  classes = std::max(classes, label + 1);
}

void LabelSummary::add(std::span<const int64_t> labels, int64_t ignored) {
  for (const int64_t label : labels) {
    if (label != ignored) add(label);
  }
}

void LabelSummary::add(const LabelSummary& other) {
  const int64_t both = bits | other.bits;
  add(other.classes - 1);
  add(other.next_classes - 1);
  bits = both;
}

std::vector<int64_t> one_hot_labels(std::span<const double> values, const Shape& row, size_t axis) {
  const int64_t classes = row[axis];
  const int64_t inner = element_count({row.begin() + static_cast<int64_t>(axis) + 1, row.end()});
  std::vector<int64_t> labels;
  for (int64_t place = 0; place < std::ssize(values) / classes; ++place) {
    const double* first = &values[(place / inner * inner * classes) + (place % inner)];
    int64_t label = 0;
    int64_t others = 0;
    for (int64_t i = 0; i < classes; ++i) {
      if (first[i * inner] == 1) label = i;
      if (first[i * inner] != 0) ++others;
    }
    if (others != 1 || first[label * inner] != 1) break;
    labels.push_back(label);
  }
  return labels;
}

std::string split_named(std::string_view word) {
  const std::string lower = lower_case(word);
  if (lower == "train" || lower == "training") return "train";
  if (lower == "val" || lower == "valid" || lower == "validation") return "val";
  return lower == "test" || lower == "testing" ? "test" : "";
}

}  // namespace stint
