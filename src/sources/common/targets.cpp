#include "sources/common/targets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "device/cpu.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

template <typename T>
Targets scalars(DType dtype, const std::vector<T>& values, Classes classes = {}) {
  const Bytes bytes = std::as_bytes(std::span(values));
  return {{dtype, {}}, {bytes.begin(), bytes.end()}, std::move(classes)};
}

std::string label_of(int64_t row, const TextOfRow& label, const TextOfRow& where) {
  std::string text = label(row);
  if (!text.empty()) return text;
  throw InputError(where(row) +
                   " has no label. Give each image a .cls or a JSON `label`, or a folder named "
                   "after its class, or give --labels or --target-path");
}

Targets targets_from_numbers(const std::vector<double>& numbers, const TextOfRow& where,
                             const TargetRequest& request) {
  if (request.numbers_are_names)
    return targets_from_names(
        std::ssize(numbers), [&](int64_t row) { return fmt::format("{}", numbers[row]); }, where,
        request);
  const auto bad =
      std::ranges::find_if_not(numbers, [&](double x) { return request.labels.allows(x); });
  if (request.kind == TargetKind::kReal ||
      (request.kind != TargetKind::kClass && bad != numbers.end())) {
    return scalars(DType::kFloat32, std::vector<float>(numbers.begin(), numbers.end()));
  }
  if (bad != numbers.end()) request.labels.refuse(where(bad - numbers.begin()), *bad);
  const std::vector<int64_t> labels(numbers.begin(), numbers.end());
  LabelSummary summary;
  summary.add(labels, request.labels.ignored.value_or(kDefaultIgnoredLabel));
  return scalars(DType::kInt64, labels, {summary.classes, {}});
}

Targets reals_from_file(const ArrayFile& file, const TargetRequest& request) {
  Targets targets{file.row(), {}, {}, file.row().dtype == DType::kUInt8};
  if (request.kind == TargetKind::kReal) targets.row.dtype = DType::kFloat32;
  if (request.kind == TargetKind::kForModel && targets.from_bytes)
    targets.row.dtype = DType::kInt64;
  targets.values.resize(file.rows() * targets.row.bytes());
  file.read({0, file.rows()}, targets.row.dtype, targets.values);
  for (int64_t row = 0; row < file.rows() && targets.row.dtype == DType::kFloat32; ++row) {
    if (!all_finite({reinterpret_cast<const float*>(targets.of(row).data()),
                     targets.of(row).size() / sizeof(float)}))
      throw InputError(fmt::format("{}: row {} has NaN or infinity", file.name(), row));
  }
  return targets;
}

}  // namespace

std::unordered_map<std::string, int64_t> class_numbers(const std::vector<std::string>& names) {
  std::unordered_map<std::string, int64_t> numbers;
  for (const std::string& name : names) numbers.emplace(name, numbers.size());
  return numbers;
}

void Targets::renumber(const std::vector<std::string>& names) {
  if (classes.names.empty()) return;
  std::vector<int64_t> places;
  places.reserve(classes.names.size());
  const auto numbers = class_numbers(names);
  for (const std::string& name : classes.names) places.push_back(numbers.at(name));
  for (int64_t& label :
       std::span(reinterpret_cast<int64_t*>(values.data()), values.size() / sizeof(int64_t))) {
    label = places[label];
  }
  classes = {std::ssize(names), names};
}

Targets targets_from_names(int64_t rows, const TextOfRow& label, const TextOfRow& where,
                           const TargetRequest& request) {
  std::set<std::string> seen;
  for (int64_t row = 0; row < rows; ++row) {
    seen.insert(label_of(row, label, where));
    if (request.kind == TargetKind::kReal) {
      throw InputError(
          fmt::format("{} has the class '{:.80}', and the loss needs numbers. If one folder holds "
                      "the targets of another, name both with --input and --target",
                      where(row), label(row)));
    }
    if (seen.size() > kMostClassNames) {
      throw InputError(
          fmt::format("{} brings the classes to over {}", where(row), kMostClassNames));
    }
  }
  const std::vector<std::string> names(seen.begin(), seen.end());
  std::vector<int64_t> labels(rows);
  for (int64_t row = 0; row < rows; ++row)
    labels[row] = std::ranges::lower_bound(names, label(row)) - names.begin();
  return scalars(DType::kInt64, labels, {std::ssize(names), names});
}

Targets targets_from_texts(int64_t rows, const TextOfRow& label, const TextOfRow& where,
                           const TargetRequest& request) {
  if (request.kind == TargetKind::kNone)
    return {{DType::kUInt8, {}}, std::vector<std::byte>(rows), {}};
  std::vector<double> numbers;
  for (int64_t row = 0; row < rows; ++row) {
    const auto number = parse_real(label_of(row, label, where));
    if (row > 0 && number.has_value() == numbers.empty()) {
      throw InputError(fmt::format(
          "{} has the label '{:.80}' and {} has '{:.80}': labels must be all numbers or all names",
          where(row), label(row), where(0), label(0)));
    }
    if (number) numbers.push_back(*number);
  }
  return numbers.empty() ? targets_from_names(rows, label, where, request)
                         : targets_from_numbers(numbers, where, request);
}

Targets targets_from_file(const ArrayFile& file, const TargetRequest& request) {
  const Range rows{0, file.rows()};
  const auto where = [&](int64_t row) { return fmt::format("{}: row {}", file.name(), row); };
  if (!file.is_text() && request.kind != TargetKind::kClass) return reals_from_file(file, request);
  if (const Shape shape = file.row().shape; element_count(shape) != 1) {
    std::vector<int64_t> labels;
    if (!file.is_text() && shape.size() == 1)
      labels = one_hot_labels(file.read_doubles(rows), shape, 0);
    if (std::ssize(labels) == rows.size()) return scalars(DType::kInt64, labels, {shape[0], {}});
    throw InputError(fmt::format(
        "{}: the loss needs one label per sample, but rows have the shape {}, and row {} "
        "is not one-hot. For real-valued targets use --loss mse",
        file.name(), shape_text(shape), labels.size()));
  }
  if (!file.is_text()) return targets_from_numbers(file.read_doubles(rows), where, request);
  const std::vector<std::string> names = file.read_text(rows);
  return targets_from_names(rows.size(), [&](int64_t row) { return names[row]; }, where, request);
}

}  // namespace stint
