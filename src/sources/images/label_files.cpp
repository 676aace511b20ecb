#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/text.hpp"
#include "sources/common/csv.hpp"
#include "sources/images/image_labels.hpp"

namespace stint {
namespace {

/// For each row of the file, the image that it is for.
std::vector<int64_t> order_of_rows(const ImageIndex& index, const SideRequest& request,
                                   std::vector<std::string>& notes) {
  std::vector<int64_t> images(index.rows());
  std::iota(images.begin(), images.end(), 0);
  const auto name = [&](int64_t row) { return index.own_name(row); };
  const auto turn = std::ranges::is_sorted_until(images, {}, name);
  const std::string& order = request.label_order;
  if (order == "sorted") std::ranges::stable_sort(images, {}, name);
  if (order != "sorted" && index.format != Container::kFolder) {
    if (order == "natural") std::ranges::stable_sort(images, natural_less, name);
  } else if (order == "auto" && turn != images.end()) {
    throw InputError(
        fmt::format("{0} may list the images in two orders: give --label-order natural if {1} "
                    "comes before {2}, or --label-order sorted if {2} comes first, as in Python's "
                    "sorted(). A CSV file of names and labels needs neither",
                    request.labels, name(*(turn - 1)), name(*turn)));
  }
  notes.push_back(fmt::format("images, with the labels of {} in {} order", request.labels,
                              order != "auto" ? order : "their own"));
  return images;
}

Targets labels_from_array(const ImageIndex& index, const SideRequest& request,
                          std::vector<std::string>& notes) {
  const ArrayFile file(request.labels);
  if (file.rows() != index.rows()) {
    throw InputError(fmt::format("{} has {}, but the data has {}", file.name(),
                                 counted(file.rows(), "label"), counted(index.rows(), "image")));
  }
  const std::vector<int64_t> images = order_of_rows(index, request, notes);
  const Targets listed = targets_from_file(file, request.targets());
  Targets targets = listed;
  for (int64_t row = 0; row < index.rows(); ++row)
    std::ranges::copy(listed.of(row), &targets.values[images[row] * listed.row.bytes()]);
  return targets;
}

/// A path, and the same without each of its first folders in turn.
std::vector<std::string> endings_of(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::vector<std::string> endings{path};
  for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1))
    endings.push_back(path.substr(slash + 1));
  return endings;
}

/// For each image, the rows of the table that name it in this column, by the longest path that any
/// do.
std::vector<std::vector<size_t>> match_column(const ImageIndex& index,
                                              const std::vector<Row>& table, size_t column,
                                              bool has_extensions) {
  std::unordered_map<std::string, std::vector<size_t>> rows;
  for (size_t row = 0; row < table.size(); ++row) {
    if (column >= table[row].size()) continue;
    for (const std::string& ending : endings_of(table[row][column])) rows[ending].push_back(row);
  }
  std::vector<std::vector<size_t>> matches(index.rows());
  for (int64_t image = 0; image < index.rows(); ++image) {
    Path name = index.own_name(image);
    const std::vector<std::string> endings =
        endings_of(has_extensions ? name : name.replace_extension());
    const auto found = std::ranges::find_if(
        endings, [&](const std::string& ending) { return rows.contains(ending); });
    if (found == endings.end()) continue;
    matches[image] = rows[*found];
    // `b/1.png` does not name `a/1.png`.
    if (found != endings.begin())
      std::erase_if(matches[image],
                    [&](size_t row) { return table[row][column].size() > found->size(); });
  }
  return matches;
}

/// A CSV file, and the row of it that names each image.
class LabelTable {
 public:
  LabelTable(const ImageIndex& index, std::string path)
      : path_(std::move(path)), table_(read_csv(path_)) {
    for (const Row& row : table_) width_ = std::max(width_, row.size());
    constexpr size_t kMostColumns = 1000;
    if (width_ > kMostColumns) throw InputError(path_ + " has over 1,000 columns");
    int64_t most = 0;
    for (const bool has_extensions : {true, false}) {
      for (size_t column = 0; column < width_; ++column) {
        auto matches = match_column(index, table_, column, has_extensions);
        const int64_t named =
            index.rows() - std::ranges::count_if(matches, &std::vector<size_t>::empty);
        // pandas writes its own row numbers first, with no title.
        if (named == 0 || named < most || (named == most && !is_unnamed(names_))) continue;
        std::tie(most, names_, matches_) = std::tuple(named, column, std::move(matches));
      }
      if (most == index.rows()) break;
    }
    if (most == 0)
      throw InputError(fmt::format("{} has no column with the images' names, such as {}", path_,
                                   index.own_name(0)));
  }

  /// The one that `--target` names, the only other one, or the one with a usual name.
  size_t label_column(const std::string& wanted) const {
    std::vector<size_t> others;
    std::vector<size_t> named;
    std::vector<std::string> titles;
    for (size_t column = 0; column < width_; ++column) {
      const auto is_blank = [&](const Row& row) {
        return column >= row.size() || row[column].empty();
      };
      if (column == names_ || is_unnamed(column) || std::ranges::all_of(table_, is_blank)) continue;
      others.push_back(column);
      const std::string title = lower_case(titles.emplace_back(title_of(column)));
      if (wanted.empty() ? title == "label" || title == "class" || title == "target"
                         : title == lower_case(wanted))
        named.push_back(column);
    }
    if (named.size() == 1) return named.front();
    if (others.size() == 1 && wanted.empty()) return others.front();
    throw InputError(
        fmt::format("{}: name the column of the labels with --target, or several with commas. "
                    "Beside the names it has: {}",
                    path_, short_list(titles)));
  }

  std::string label_of(const ImageIndex& index, int64_t image, size_t column) const {
    std::set<std::string> labels;
    for (const size_t row : matches_[image])
      labels.insert(column < table_[row].size() ? table_[row][column] : "");
    if (labels.size() == 1 && !labels.begin()->empty()) return *labels.begin();
    throw InputError(fmt::format("{} has {} for {}", path_,
                                 labels.size() > 1 ? "several labels" : "no label",
                                 index.name_of(image)));
  }

  /// Its cell in the first row that has two, unless that row names an image.
  std::string title_of(size_t column) const {
    const auto header = std::ranges::find_if(table_, [](const Row& row) {
      return std::ranges::count(row, std::string()) + 1 < std::ssize(row);
    });
    const auto names_it = [&](const std::vector<size_t>& rows) {
      return std::ranges::count(rows, header - table_.begin()) > 0;
    };
    const bool has_title = header != table_.end() && column < header->size() &&
                           std::ranges::none_of(matches_, names_it);
    return has_title ? (*header)[column] : fmt::format("column {}", column + 1);
  }

  bool has_title(const std::string& title) const {
    for (size_t column = 0; column < width_; ++column) {
      if (lower_case(title_of(column)) == lower_case(title)) return true;
    }
    return false;
  }

 private:
  bool is_unnamed(size_t column) const { return title_of(column).empty(); }

  std::string path_;
  std::vector<Row> table_;
  size_t width_ = 0;
  size_t names_ = 0;
  std::vector<std::vector<size_t>> matches_;
};

/// "Cat" or "cat." beside "cat" is most often a slip, and would become a class of its own.
void check_spellings(const LabelTable& table, const ImageIndex& index, size_t column,
                     const std::string& file) {
  std::map<std::string, std::string> spellings;
  for (int64_t row = 0; row < index.rows(); ++row) {
    const std::string label = table.label_of(index, row, column);
    const std::string plain = lower_case(label.substr(0, label.find_last_not_of(".,;") + 1));
    const std::string& first = spellings.try_emplace(plain, label).first->second;
    if (first == label || plain.size() < 2 || parse_integer(plain)) continue;
    throw InputError(
        fmt::format("{} has the labels '{:.80}' and '{:.80}'. Spell them alike, or if they are two "
                    "classes, list all with --class-names",
                    file, first, label));
  }
}

Targets labels_in_column(const LabelTable& table, const ImageIndex& index,
                         const SideRequest& request, const std::string& title,
                         std::vector<std::string>& notes) {
  const size_t column = table.label_column(title);
  if (request.run.kind == TargetKind::kClass && request.run.config.class_names.empty())
    check_spellings(table, index, column, request.labels);
  notes.push_back(
      fmt::format("images, with the labels of '{}' in {}", table.title_of(column), request.labels));
  const auto where = [&](int64_t row) {
    return fmt::format("{}, in {},", index.name_of(row), request.labels);
  };
  return targets_from_texts(
      index.rows(), [&](int64_t row) { return table.label_of(index, row, column); }, where,
      request.targets());
}

/// Each image gets a vector of floats.
Targets labels_in_columns(const LabelTable& table, const ImageIndex& index,
                          const SideRequest& request, std::vector<std::string>& notes) {
  if (request.run.kind == TargetKind::kClass)
    throw InputError("--target names several columns, which needs --loss bce or a regression loss");
  std::vector<size_t> columns;
  for (const std::string& title : split(request.target, ','))
    columns.push_back(table.label_column(std::string(trim(title))));
  std::vector<float> values;
  for (int64_t row = 0; row < index.rows(); ++row) {
    for (const size_t column : columns) {
      const std::string label = table.label_of(index, row, column);
      const auto number = parse_real(label);
      if (!number || !std::isfinite(static_cast<float>(*number))) {
        throw InputError(fmt::format("{} has '{:.80}' as the '{}' of {}, and needs a number",
                                     request.labels, label, table.title_of(column),
                                     index.name_of(row)));
      }
      values.push_back(static_cast<float>(*number));
    }
  }
  notes.push_back(
      fmt::format("images, with the labels of {} in {}", request.target, request.labels));
  const auto bytes = std::as_bytes(std::span(values));
  return {{DType::kFloat32, {std::ssize(columns)}}, {bytes.begin(), bytes.end()}, {}};
}

}  // namespace

Targets labels_from_file(const ImageIndex& index, const SideRequest& request,
                         std::vector<std::string>& notes) {
  const std::string extension = lower_case(Path(request.labels).extension().string());
  if (extension != ".csv" && extension != ".tsv" && extension != ".txt")
    return labels_from_array(index, request, notes);
  const LabelTable table(index, request.labels);
  if (request.target.find(',') == std::string::npos || table.has_title(request.target))
    return labels_in_column(table, index, request, request.target, notes);
  return labels_in_columns(table, index, request, notes);
}

}  // namespace stint
