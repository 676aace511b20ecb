#include "sources/hdf5/dataset_choice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "base/text.hpp"
#include "sources/transform/channels.hpp"

namespace stint {
namespace {

using Infos = std::vector<ArrayInfo>;
using Names = std::set<std::string>;

constexpr int64_t kMostValuesPerSample = int64_t{1} << 29U;
const Names kUsualInputs{"x", "input", "inputs", "image", "images", "data", "features", "boards"};
const Names kUsualTargets{"y", "target", "targets", "label", "labels", "evaluations", "scores"};

/// A dataset's name, taken apart: `train_set_x` and `train/x` are the `x` of "train".
struct NameParts {
  std::string split;
  std::string bare;
};

NameParts parts_of_name(const std::string& name) {
  static const std::regex before(
      "(training|train|validation|valid|val|testing|test)(?:_?set)?([-_.]?)(.+)");
  static const std::regex after("(.+?)([-_.]?)(training|train|validation|valid|val|testing|test)");
  const size_t leaf = name.find_last_of("/:") + 1;
  const std::string whole = lower_case(name.substr(leaf, 100));
  NameParts parts{"", whole};
  for (const std::string& group : split(name.substr(0, leaf), '/')) {
    if (parts.split.empty()) parts.split = split_named(group);
  }
  std::smatch match;
  const bool leads = std::regex_match(whole, match, before);
  if (!leads && !std::regex_match(whole, match, after)) return parts;
  const std::string bare = match[leads ? 3 : 1];
  // `values` is no `ues` of the validation data.
  if (match.length(2) == 0 && !kUsualInputs.contains(bare) && !kUsualTargets.contains(bare))
    return parts;
  return {split_named(match.str(leads ? 1 : 3)), bare};
}

/// The only dataset that `fits`, or an empty name.
template <typename Fits>
std::string only(const Infos& datasets, Fits fits) {
  if (std::ranges::count_if(datasets, fits) != 1) return "";
  return std::ranges::find_if(datasets, fits)->name;
}

std::string listing_of(const Infos& datasets) {
  std::vector<std::string> items;
  for (const ArrayInfo& info : datasets) items.push_back(info.name + " " + shape_text(info.shape));
  return items.empty() ? "no datasets of numbers" : short_list(items, 20);
}

/// The datasets of one file that may be guessed for a side.
class Candidates {
 public:
  Candidates(Path file, SampleAxis axis, bool is_validation)
      : file_(std::move(file)), axis_(axis), is_validation_(is_validation) {}

  const Path& file() const { return file_; }

  const Infos& all() {
    if (all_) return *all_;
    Infos found = list_arrays(file_, axis_);
    std::erase_if(found, [](const ArrayInfo& info) { return info.is_coordinate; });
    // Of a file with several splits, only the side's own.
    for (const std::string split :
         is_validation_ ? std::vector{"val", "test"} : std::vector{"train"}) {
      const auto is_other = [&](const ArrayInfo& info) {
        return parts_of_name(info.name).split != split;
      };
      const auto own = std::ssize(found) - std::ranges::count_if(found, is_other);
      const bool has_other_split = std::ranges::any_of(found, [&](const ArrayInfo& info) {
        return is_other(info) && !parts_of_name(info.name).split.empty();
      });
      if (own > 0 && has_other_split) std::erase_if(found, is_other);
    }
    return all_.emplace(std::move(found));
  }

  void take(const std::string& name) {
    all();
    if (all_) std::erase_if(*all_, [&](const ArrayInfo& info) { return info.name == name; });
  }

  std::string by_usual_name(const Names& usual, const std::string& taken) {
    return only(all(), [&](const ArrayInfo& info) {
      return info.name != taken && usual.contains(parts_of_name(info.name).bare);
    });
  }

  /// The same name with another split, as `test_x` for `train_x`.
  std::string counterpart_of(const std::string& name) {
    const NameParts wanted = parts_of_name(name);
    return only(all(), [&](const ArrayInfo& info) {
      const NameParts own = parts_of_name(info.name);
      return own.bare == wanted.bare && own.split != wanted.split;
    });
  }

  std::string by_length(const std::string& partner) {
    const auto known = std::ranges::find(all(), partner, &ArrayInfo::name);
    if (known == all().end()) return "";
    return only(all(), [&](const ArrayInfo& info) {
      return info.name != partner &&
             (axis_ == SampleAxis::kFile || info.shape.front() == known->shape.front() ||
              (all().size() == 2 && info.shape.back() == known->shape.back()));
    });
  }

  [[noreturn]] void refuse(bool has_several_files) {
    const std::string others = unreadable_datasets(file_);
    if (all().size() == 1 && others.empty()) {
      throw InputError(fmt::format(
          "{}: training and evaluation need inputs and targets, and it has only {}. Give "
          "--target-path if the targets are in another file{}",
          file_.string(), listing_of(all()),
          has_several_files ? ", or --sample-axis file if each file holds one sample" : ""));
    }
    throw InputError(
        fmt::format("{}: cannot tell which datasets to train on: name them with --input and "
                    "--target. It has {}{}",
                    file_.string(), listing_of(all()), others));
  }

 private:
  Path file_;
  SampleAxis axis_;
  bool is_validation_;
  std::optional<Infos> all_;
};

/// Two vectors that are as long as the axes of a larger dataset are its coordinates.
bool are_axes_of_another(const Infos& datasets, const std::string& input,
                         const std::string& target) {
  const auto shape_of = [&](const std::string& name) {
    return std::ranges::find(datasets, name, &ArrayInfo::name)->shape;
  };
  const Shape x = shape_of(input);
  const Shape y = shape_of(target);
  return x.size() == 1 && y.size() == 1 &&
         std::ranges::any_of(datasets, [&](const ArrayInfo& info) {
           return std::ranges::count(info.shape, x[0]) > (x == y ? 1 : 0) &&
                  std::ranges::count(info.shape, y[0]) > 0;
         });
}

/// Fills in the names that are empty, for a file that has both.
void guess_both(Candidates& file, std::string& input, std::string& target,
                const SideRequest& request) {
  const bool guesses_both = input.empty() && target.empty();
  const Infos& all = file.all();
  if (input.empty()) input = file.by_usual_name(kUsualInputs, target);
  if (target.empty()) target = file.by_usual_name(kUsualTargets, input);
  if (input.empty() && target.empty() && all.size() == 2) {
    const int64_t first = element_count(all[0].shape);
    const int64_t second = element_count(all[1].shape);
    if (first != second) input = all[first > second ? 0 : 1].name;
  }
  if (input.empty()) input = file.by_length(target);
  if (target.empty() && request.run.kind != TargetKind::kNone) target = file.by_length(input);
  if (request.run.kind == TargetKind::kNone) target = input;
  if (input.empty() || target.empty() ||
      (guesses_both && input != target && are_axes_of_another(all, input, target)))
    file.refuse(request.files.paths.size() > 1);
}

void guess_alone(Candidates& file, std::string& name, const Names& usual) {
  if (name.empty())
    name = file.all().size() == 1 ? file.all().front().name : file.by_usual_name(usual, "");
  if (name.empty()) file.refuse(false);
}

/// Puts a name's counterpart in its place if the file lacks it. Returns the error if there is none.
std::exception_ptr find_named(Candidates& file, std::string& name, const SideRequest& request) {
  name = trim(name);
  name.erase(0, name.find_first_not_of('/'));
  if (name.empty()) return nullptr;
  auto missing = refusal_of([&] { const Hdf5Array array(file.file(), name, SampleAxis::kFile); });
  if (!missing || !(request.has_training_names || request.run.config.names_are_hints))
    return missing;
  const std::string other = file.counterpart_of(name);
  if (other.empty()) return missing;
  name = other;
  return nullptr;
}

/// Gives the names of the inputs, and then that of the target.
std::vector<std::string> choose_names(const SideRequest& request, SampleAxis axis) {
  const TargetKind kind = request.run.kind;
  const bool is_apart = !request.target_files.paths.empty();
  Candidates file(request.files.paths.front(), axis, request.is_validation);
  Candidates other(is_apart ? request.target_files.paths.front() : Path(), axis,
                   request.is_validation);
  std::vector<std::string> names = split(request.input, ',');
  for (std::string& name : std::span(names).subspan(1)) {
    if (const auto missing = find_named(file, name, request)) std::rethrow_exception(missing);
    file.take(name);
  }
  std::string& input = names.front();
  std::string target = kind == TargetKind::kNone ? "" : request.target;
  const auto lacks_input = find_named(file, input, request);
  const auto lacks_target = find_named(is_apart ? other : file, target, request);
  // A run's unusual name may stand for another quantity than the one that this file has.
  const auto guess_anew = [&](const std::exception_ptr& missing, std::string& name,
                              const Names& usual) {
    if (!missing) return;
    const bool all_differ = lacks_input && (lacks_target || kind == TargetKind::kNone);
    if (!request.run.config.names_are_hints ||
        !(all_differ || usual.contains(parts_of_name(name).bare)))
      std::rethrow_exception(missing);
    name.clear();
  };
  guess_anew(lacks_input, input, kUsualInputs);
  guess_anew(lacks_target, target, kUsualTargets);
  if (is_apart) {
    guess_alone(file, input, kUsualInputs);
    guess_alone(other, target, kUsualTargets);
  } else if (kind == TargetKind::kNone && !input.empty()) {
    target = input;
  } else if (input.empty() || target.empty()) {
    const bool serves_as_both =
        kind == TargetKind::kNone || (kind == TargetKind::kForModel &&
                                      (request.target.empty() || request.target == request.input));
    if (serves_as_both && file.all().size() == 1) input = target = file.all().front().name;
    if (input.empty() || target.empty()) guess_both(file, input, target, request);
  }
  names.push_back(target);
  return names;
}

void guess_axes(ChosenDatasets& chosen, const std::string& axis, bool is_alone) {
  const auto use = [&](bool input_last, bool target_last) {
    for (const auto& [info, last] :
         {std::pair{chosen.inputs.data(), input_last}, {&chosen.target, target_last}})
      info->axis = last && info->shape.size() > 1 ? SampleAxis::kLast : SampleAxis::kFirst;
    return chosen.inputs[0].rows() == chosen.target.rows();
  };
  const bool has_one_row = use(false, false) && chosen.target.rows() == 1 && is_alone;
  if (axis == "auto" && has_one_row && use(true, true)) return;
  // MATLAB keeps a vector as (1, N) or (N, 1), whichever way round the inputs are.
  if (axis != "last" && (use(false, false) || use(false, true))) return;
  if (axis != "first" && (use(true, true) || use(true, false))) return;
  use(axis == "last", axis == "last");
}

/// Refuses axes that the file itself speaks against.
void check_axes(const ChosenDatasets& chosen, const Path& file, const Path& target_file,
                const std::string& axis) {
  static const Names of_space{"lat", "latitude", "lon",   "longitude", "x",
                              "y",   "z",        "level", "depth"};
  const ArrayInfo& input = chosen.inputs[0];
  const std::vector<std::string> own = Hdf5Array(file, input.name).dimensions();
  const std::vector<std::string> other = Hdf5Array(target_file, chosen.target.name).dimensions();
  if (own != other && std::ranges::is_permutation(own, other)) {
    throw InputError(fmt::format(
        "{}: '{}' is ({}) and '{}' is ({}). Store both in one order, as with xarray's `transpose`",
        file.string(), input.name, fmt::join(own, ", "), chosen.target.name,
        fmt::join(other, ", ")));
  }
  const bool last_fits = input.shape.size() > 1 && input.shape.back() == chosen.target.shape.back();
  const bool is_doubtful = own.empty() ? input.is_from_matlab && input.shape.back() > input.rows()
                                       : of_space.contains(lower_case(own.front())) &&
                                             !of_space.contains(lower_case(own.back()));
  if (axis != "auto" || input.samples_last() || !last_fits || !is_doubtful) return;
  throw InputError(
      fmt::format("{}: '{}' has the shape {}. Give --sample-axis last if that is {}, or "
                  "--sample-axis first if it is {}",
                  file.string(), input.name, shape_text(input.shape),
                  counted(input.shape.back(), "sample"), input.rows()));
}

/// One picture and its mask agree in length on some axis too, which would make its lines the
/// samples.
void check_files_hold_several(const ChosenDatasets& chosen, const Path& file) {
  static const Names one_picture{"image", "img", "mask", "seg", "segmentation", "volume"};
  const ArrayInfo& input = chosen.inputs[0];
  const Shape& mask = chosen.target.shape;
  const bool is_named_so = one_picture.contains(parts_of_name(input.name).bare) ||
                           one_picture.contains(parts_of_name(chosen.target.name).bare);
  const bool has_grid = std::ranges::count_if(mask, [](int64_t size) { return size > 1; }) > 1;
  const bool covers =
      dense_channels(input.shape, mask, Channels::kFirst) ||
      (mask.size() > 2 &&
       dense_channels(input.shape, {mask.begin() + 1, mask.end()}, Channels::kFirst));
  const bool is_one_line =
      std::ranges::count_if(chosen.target.row_shape(), [](int64_t size) { return size > 1; }) == 1;
  if (!has_grid || !covers ||
      !(input.samples_last() || (is_named_so && (is_one_line || input.rows() <= 4))))
    return;
  throw InputError(fmt::format(
      "{}: '{}' {} and '{}' {} look like one sample. Give --sample-axis file if they are, or "
      "--sample-axis {} if they are {}",
      file.string(), input.name, shape_text(input.shape), chosen.target.name, shape_text(mask),
      input.samples_last() ? "last" : "first", counted(input.rows(), "sample")));
}

}  // namespace

void check_coordinates(const Path& file, const std::string& input, const Path& target_file,
                       const std::string& target) {
  const std::vector<std::string> shared = Hdf5Array(target_file, target).dimensions();
  for (const std::string& axis : Hdf5Array(file, input).dimensions()) {
    const auto values_in = [&](const Path& path, const std::string& beside) {
      constexpr int64_t kMost = 1 << 22;
      std::vector<double> values;
      // An axis need have no coordinates.
      refusal_of([&] {
        const Hdf5Array array(path, Path(beside).replace_filename(axis));
        if (array.info().shape.size() == 1 && !array.info().is_text)
          values = array.read_doubles({0, std::min(array.info().rows(), kMost)});
      });
      return std::vector<float>(values.begin(), values.end());
    };
    if (std::ranges::count(shared, axis) == 0) continue;
    std::vector<float> own = values_in(file, input);
    std::vector<float> other = values_in(target_file, target);
    if (own == other || std::ranges::any_of(own, [](float x) { return std::isnan(x); }) ||
        std::ranges::any_of(other, [](float x) { return std::isnan(x); }))
      continue;
    std::ranges::sort(own);
    std::ranges::sort(other);
    if (own != other) continue;
    throw InputError(fmt::format(
        "{} and {} have '{}' in different orders. Store both in one, as with xarray's `sortby`",
        file.string(), target_file.string(), axis));
  }
}

ChosenDatasets choose_datasets(const SideRequest& request, const std::string& sample_axis) {
  const Path& file = request.files.paths.front();
  const Path& target_file =
      request.target_files.paths.empty() ? file : request.target_files.paths.front();
  const SampleAxis axis = sample_axis == "file" ? SampleAxis::kFile : SampleAxis::kFirst;
  const std::vector<std::string> names = choose_names(request, axis);
  ChosenDatasets chosen{{}, Hdf5Array(target_file, names.back(), axis).info()};
  for (const std::string& name : std::span(names).first(names.size() - 1))
    chosen.inputs.push_back(Hdf5Array(file, name, axis).info());
  if (axis != SampleAxis::kFile)
    guess_axes(chosen, sample_axis,
               request.files.paths.size() == 1 || chosen.target.is_from_matlab);
  if (axis != SampleAxis::kFile && !request.from_release)
    check_axes(chosen, file, target_file, sample_axis);
  if (sample_axis == "auto" && request.files.paths.size() > 1 &&
      request.run.kind != TargetKind::kNone)
    check_files_hold_several(chosen, file);
  const auto check_size = [&](const ArrayInfo& info) {
    int64_t values = 0;
    failure_of([&] { values = element_count(info.row_shape()); });
    if (values > 0 && values <= kMostValuesPerSample) return;
    throw InputError(
        fmt::format("{}: a sample of dataset '{}' has the shape {}; it must hold 1 to 2^29 values",
                    file.string(), info.name, shape_text(info.row_shape())));
  };
  for (ArrayInfo& info : chosen.inputs) {
    if (info.shape.size() > 1) info.axis = chosen.inputs[0].axis;
    if (info.is_text)
      throw InputError(
          fmt::format("{}: the inputs, dataset '{}', are strings", file.string(), info.name));
    check_size(info);
  }
  check_size(chosen.target);
  return chosen;
}

}  // namespace stint
