#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/source.hpp"
#include "sources/common/array_file.hpp"
#include "sources/common/labels.hpp"

namespace stint {

/// The targets of all rows, in memory, for data that keeps them apart from its inputs.
struct Targets {
  TensorSpec row;
  std::vector<std::byte> values;
  /// Empty unless the targets are classes.
  Classes classes;
  /// Whether they were stored as bytes.
  bool from_bytes = false;

  std::span<const std::byte> of(int64_t index) const {
    return std::span(values).subspan(index * row.bytes(), row.bytes());
  }
  std::span<const int64_t> labels() const {
    return {reinterpret_cast<const int64_t*>(values.data()), values.size() / sizeof(int64_t)};
  }

  /// Numbers named classes by their places in `names`, which has them all.
  void renumber(const std::vector<std::string>& names);
};

/// A source with such targets. Classes that have names are numbered anew once the training and the
/// validation data are both known, so `read` must take each target from `targets().of(row)`.
class LabelledSource : public Source {
 public:
  LabelledSource(int64_t size, Field input, Targets targets)
      : Source(size, {{std::move(input), {"label", targets.row}}, targets.classes.count}),
        targets_(std::move(targets)) {
    schema_.fields.back().white = targets_.from_bytes ? 255 : 0;
  }

  const Targets& targets() const { return targets_; }
  void renumber_classes(const std::vector<std::string>& names) { targets_.renumber(names); }

 private:
  Targets targets_;
};

/// The class of each name, which is its place in the list.
std::unordered_map<std::string, int64_t> class_numbers(const std::vector<std::string>& names);

/// What the targets are to be.
struct TargetRequest {
  TargetKind kind = TargetKind::kClass;
  LabelRule labels = {};
  /// See `SideRequest::numbers_are_names`.
  bool numbers_are_names = false;
};

using TextOfRow = std::function<std::string(int64_t row)>;

/// Each throws InputError for a label that is missing or will not do, and names it by `where`.
Targets targets_from_names(int64_t rows, const TextOfRow& label, const TextOfRow& where,
                           const TargetRequest& request);
/// The labels are numbers if the first is one.
Targets targets_from_texts(int64_t rows, const TextOfRow& label, const TextOfRow& where,
                           const TargetRequest& request);
Targets targets_from_file(const ArrayFile& file, const TargetRequest& request);

}  // namespace stint
