#include "sources/hdf5/dataset_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

using Infos = std::vector<ArrayInfo>;

constexpr int64_t kMostValuesPerSample = int64_t{1} << 29U;

/// The only dataset that `fits`, or an empty name.
template <typename Fits>
std::string only(const Infos& datasets, Fits fits) {
  if (std::ranges::count_if(datasets, fits) != 1) return "";
  return std::ranges::find_if(datasets, fits)->name;
}

std::string by_usual_name(const Infos& datasets, const std::set<std::string>& usual,
                          const std::string& taken) {
  return only(datasets, [&](const ArrayInfo& info) {
    return info.name != taken &&
           usual.contains(lower_case(info.name.substr(info.name.find_last_of("/:") + 1)));
  });
}

std::string by_length(const Infos& datasets, const std::string& partner) {
  const auto known = std::ranges::find(datasets, partner, &ArrayInfo::name);
  if (known == datasets.end()) return "";
  return only(datasets, [&](const ArrayInfo& info) {
    return info.name != partner &&
           (info.shape.front() == known->shape.front() ||
            (datasets.size() == 2 && info.shape.back() == known->shape.back()));
  });
}

void guess_axes(ChosenDatasets& chosen, const std::string& axis) {
  const auto use = [&](bool input_last, bool target_last) {
    chosen.inputs[0].samples_last = input_last && chosen.inputs[0].shape.size() > 1;
    chosen.target.samples_last = target_last && chosen.target.shape.size() > 1;
    return chosen.inputs[0].rows() == chosen.target.rows();
  };
  // MATLAB keeps a vector as (1, N) or (N, 1), whichever way round the inputs are.
  if (axis != "last" && (use(false, false) || use(false, true))) return;
  if (axis != "first" && (use(true, true) || use(true, false))) return;
  use(axis == "last", axis == "last");
}

}  // namespace

DatasetNames guess_datasets(const Infos& datasets, DatasetNames names) {
  if (names.input.empty()) {
    names.input = by_usual_name(
        datasets, {"x", "input", "inputs", "image", "images", "data", "features", "boards"},
        names.target);
  }
  if (names.target.empty()) {
    names.target = by_usual_name(
        datasets, {"y", "target", "targets", "label", "labels", "evaluations", "scores"},
        names.input);
  }
  if (names.input.empty() && names.target.empty() && datasets.size() == 2) {
    const int64_t first = element_count(datasets[0].shape);
    const int64_t second = element_count(datasets[1].shape);
    if (first != second) names.input = datasets[first > second ? 0 : 1].name;
  }
  if (names.input.empty()) names.input = by_length(datasets, names.target);
  if (names.target.empty()) names.target = by_length(datasets, names.input);
  if (!names.input.empty() && !names.target.empty()) return names;

  constexpr size_t kMostListed = 20;
  std::string listing = datasets.empty() ? " no datasets of numbers" : "";
  for (size_t i = 0; i < std::min(datasets.size(), kMostListed); ++i) {
    listing +=
        fmt::format("{} {} {}", i == 0 ? "" : ",", datasets[i].name, shape_text(datasets[i].shape));
  }
  if (datasets.size() == 1)
    throw InputError("all but `stint predict` need inputs and targets, and it has only" + listing);
  throw InputError(fmt::format(
      "cannot tell which datasets to train on: name them with --input and --target. It has{}{}",
      listing, datasets.size() > kMostListed ? " and more" : ""));
}

namespace {

/// `taken` are the inputs after the first.
DatasetNames guess_names(const Path& file, DatasetNames names, const Infos& taken,
                         TargetKind kind) {
  if (kind == TargetKind::kNone) names.target.clear();
  for (std::string* name : {&names.input, &names.target}) {
    name->erase(0, name->find_first_not_of('/'));
    const auto missing =
        name->empty() ? nullptr : failure_of([&] { const Hdf5Array array(file, *name); });
    if (missing && !names.are_hints) std::rethrow_exception(missing);
    if (missing) name->clear();
  }
  if (kind == TargetKind::kNone) names.target = names.input;
  if (!names.input.empty() && !names.target.empty()) return names;
  Infos datasets = list_arrays(file);
  std::erase_if(datasets, [&](const ArrayInfo& info) {
    return std::ranges::count(taken, info.name, &ArrayInfo::name) > 0;
  });
  if ((kind == TargetKind::kForModel || kind == TargetKind::kNone) && datasets.size() == 1)
    names.input = names.target = datasets.front().name;
  if (kind == TargetKind::kNone && datasets.size() > 2) names.target = "none";
  try {
    names = guess_datasets(datasets, names);
  } catch (const Error& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
  if (kind == TargetKind::kNone) names.target = names.input;
  return names;
}

}  // namespace

ChosenDatasets choose_datasets(const Path& file, DatasetNames names, TargetKind kind) {
  const auto describe = [&](const std::string& name) { return Hdf5Array(file, name).info(); };
  Infos more;
  if (const std::vector<std::string> inputs = split(names.input, ','); inputs.size() > 1) {
    names.input = trim(inputs.front());
    for (const std::string& name : std::span(inputs).subspan(1))
      more.push_back(describe(std::string(trim(name))));
  }
  names = guess_names(file, names, more, kind);
  ChosenDatasets chosen{{describe(names.input)}, describe(names.target)};
  guess_axes(chosen, names.sample_axis);
  for (ArrayInfo& info : more)
    info.samples_last = chosen.inputs[0].samples_last && info.shape.size() > 1;
  chosen.inputs.insert(chosen.inputs.end(), more.begin(), more.end());
  more.insert(more.begin(), {chosen.target, chosen.inputs[0]});
  for (const ArrayInfo& info : more) {
    if (info.is_text && &info != &more.front())
      throw InputError(
          fmt::format("{}: the inputs, dataset '{}', are strings", file.string(), info.name));
    int64_t values = 0;
    failure_of([&] { values = element_count(info.row_shape()); });
    if (values > 0 && values <= kMostValuesPerSample) continue;
    throw InputError(
        fmt::format("{}: a sample of dataset '{}' has the shape {}; it must hold 1 to 2^29 values",
                    file.string(), info.name, shape_text(info.row_shape())));
  }
  return chosen;
}

}  // namespace stint
