#include "sources/class_numbering.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "base/text.hpp"

namespace stint {
namespace {

using NameList = std::vector<std::string>;

void check_sides_agree(const DataSide& train, const DataSide& validation) {
  if (train.class_names.empty() != validation.class_names.empty())
    throw InputError(
        "the labels of the training and the validation data are strings in only one of them");
  NameList unknown;
  std::ranges::set_difference(validation.class_names, train.class_names,
                              std::back_inserter(unknown));
  if (unknown.empty()) return;
  if (unknown.size() == validation.class_names.size()) {
    throw InputError(fmt::format(
        "the validation data shares no class with the training data: it has {}, and that has {}",
        short_list(unknown, 4), short_list(train.class_names, 4)));
  }
  std::set<std::string> folded;
  for (const std::string& name : train.class_names) folded.insert(lower_case(name));
  for (const std::string& name : unknown) {
    if (folded.contains(lower_case(name)))
      throw InputError(
          fmt::format("the validation data has the class '{:.80}', which the training data spells "
                      "in another case",
                      name));
  }
  log::warn(
      "the validation data has classes that the training data lacks, and so can only get wrong: {}",
      short_list(unknown, 4));
}

void check_lists_agree(const NameList& trained, const NameList& other) {
  if (trained.empty() || other.empty() || trained == other) return;
  throw InputError(
      "the training and the validation data were packed with other classes, as their classes.txt "
      "show, so their labels differ in meaning");
}

/// For a run that was trained on numbers, folders must be named by those.
NameList numbers_for(const NameList& names) {
  NameList all;
  for (const std::string& name : names) {
    const int64_t number = parse_integer(name).value_or(-1);
    if (number < 0 || number >= kMostClasses ||
        name.find_first_not_of("0123456789") != std::string::npos) {
      throw InputError(fmt::format(
          "the data has the class '{:.80}', and the run was trained on numbers. Say what "
          "they stand for with --class-names",
          name));
    }
    while (std::ssize(all) <= number) all.push_back(std::to_string(all.size()));
    all[number] = name;
  }
  return all;
}

NameList order_names(const std::set<std::string>& found, const DataRequest& request,
                     const Json& earlier) {
  const DataConfig& config = request.config;
  const NameList sorted(found.begin(), found.end());
  NameList names = config.class_names;
  if (names.empty() && request.validates_all && !earlier.empty()) {
    names =
        earlier.value("class_names", earlier.value("/guesses/class_list"_json_pointer, NameList()));
    if (names.empty()) names = numbers_for(sorted);
  }
  if (!names.empty()) {
    const auto numbers = class_numbers(names);
    if (numbers.size() != names.size()) throw InputError("--class-names has a name twice");
    for (const std::string& name : sorted) {
      if (numbers.contains(name)) continue;
      throw InputError(fmt::format(
          "the data has the class '{:.80}', which {}", name,
          config.class_names.empty() ? "the run did not train on" : "--class-names lacks"));
    }
    return names;
  }
  NameList natural = sorted;
  std::ranges::sort(natural, natural_less);
  const auto [first, other] = std::ranges::mismatch(sorted, natural);
  if (request.validates_all && config.label_order == "auto" && first != sorted.end()) {
    throw InputError(
        fmt::format("the weights do not say how their classes were numbered. Give --label-order "
                    "sorted if '{0}' comes before '{1}', as in torchvision and in Stint by "
                    "default, or --label-order natural if '{1}' comes first",
                    *first, *other));
  }
  return config.label_order == "natural" ? natural : sorted;
}

/// A label far above all others is most often one that marks what is to be left out.
void check_largest_label(const LabelSummary& labels, const Shape& target) {
  const int64_t largest = labels.classes - 1;
  const bool is_usual = (largest == 255 || largest == 65535) && labels.next_classes < largest - 5;
  if (!is_usual && !(target.size() > 1 && largest >= 99 && 4 * labels.next_classes < largest))
    return;
  throw InputError(fmt::format(
      "the data has the label {0}, and no other above {1}. If it marks what does not count, give "
      "--ignore-label {0}. If it is a class, number the classes with no gaps, or give "
      "--num-classes {2}{3}",
      largest, std::max<int64_t>(0, labels.next_classes - 1), labels.classes,
      labels.next_classes <= 1 && largest == 255 ? ", or --loss bce for a mask in black and white"
                                                 : ""));
}

/// For each file, by its first row.
std::map<int64_t, LabelSummary> labels_of(const DataSide& side, int64_t ignored) {
  const auto* own = dynamic_cast<const LabelledSource*>(side.source.get());
  if (own == nullptr || own->targets().row != TensorSpec{DType::kInt64, {}}) return side.labels;
  std::map<int64_t, LabelSummary> files;
  for (int64_t row = 0, start = 0; row < side.rows; ++row) {
    if (side.file_starts.contains(row)) start = row;
    files[start].add(own->targets().labels().subspan(row, 1), ignored);
  }
  return files;
}

}  // namespace

Classes number_classes(std::span<const DataSide> sides, const DataRequest& request,
                       const Json& earlier) {
  const DataConfig& config = request.config;
  check_sides_agree(sides.front(), sides.back());
  if (request.kind != TargetKind::kClass && sides.front().class_names.empty()) return {};
  check_lists_agree(sides.front().class_list, sides.back().class_list);
  if (request.validates_all && config.class_names.empty())
    check_lists_agree(
        earlier.value("class_names", earlier.value("/guesses/class_list"_json_pointer, NameList())),
        sides.back().class_list);
  std::set<std::string> found;
  Classes classes;
  LabelSummary labels;
  for (const DataSide& side : sides) {
    found.insert(side.class_names.begin(), side.class_names.end());
    if (side.schema.classes == 0)
      throw InputError("every label of the training or the validation data is ignored or missing");
    classes.count = std::max(classes.count, side.schema.classes);
    for (const auto& [start, own] :
         labels_of(side, request.ignore_label.value_or(kDefaultIgnoredLabel)))
      labels.add(own);
  }
  if (!found.empty()) {
    classes.names = order_names(found, request, earlier);
    classes.count = std::ssize(classes.names);
  } else if (!config.num_classes && !config.window) {
    check_largest_label(labels, sides.front().schema.target().shape);
  }
  if (config.num_classes && *config.num_classes < classes.count)
    throw InputError(fmt::format("--num-classes is {}, but the data has {}", *config.num_classes,
                                 classes.count));
  classes.count = config.num_classes.value_or(classes.count);
  return classes;
}

void check_classes_overlap(const DataSide& first, const Dataset& train, const DataSide& second,
                           const Dataset& validation) {
  const auto bits_of = [](const DataSide& side, const Dataset& rows) {
    const std::map<int64_t, LabelSummary> files = labels_of(side, side.schema.ignored_label);
    LabelSummary all;
    for (int64_t block = 0; rows.blocks && !files.empty() && block < rows.blocks->count(); ++block)
      all.add(std::prev(files.upper_bound(rows.blocks->rows_of(block).begin))->second);
    for (auto file = files.begin(); !rows.blocks && file != files.end(); ++file)
      all.add(file->second);
    return all.bits;
  };
  const int64_t trained = bits_of(first, train);
  const int64_t validated = bits_of(second, validation);
  if (trained == 0 || validated == 0 || (trained & validated) != 0) return;
  throw InputError(
      std::string("the validation data shares no class with the training data") +
      (&first == &second ? ", since each file holds its own classes: give --split-by sample" : ""));
}

}  // namespace stint
