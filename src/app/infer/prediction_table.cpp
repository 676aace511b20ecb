#include "app/infer/prediction_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/phase.hpp"
#include "sources/common/csv.hpp"
#include "sources/common/format.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {
namespace {

class TableWriter {
 public:
  TableWriter(const RowFileLayout& layout, Scores scores) : layout_(layout), scores_(scores) {
    if (layout.texts.contains("class_names")) class_names_ = layout.texts.at("class_names");
  }

  std::string header() const {
    std::string text = layout_.texts.contains("names") ? "name" : "row";
    for (const RowColumn& column : layout_.columns) {
      const int64_t width = element_count(column.row.shape);
      const bool has_scores = scores_of(column) != Scores::kValues;
      if (scores_of(column) == Scores::kClasses || (has_scores && width == 1)) text += ",class";
      for (int64_t i = 0; i < width; ++i) {
        const std::string name = has_scores ? "probability" : column.name;
        text += "," + csv_cell(width == 1
                                   ? name
                                   : fmt::format("{}_{}", name,
                                                 has_scores ? class_name(i) : std::to_string(i)));
      }
    }
    return text + ",run,step\n";
  }

  std::string first_cell(int64_t row) const {
    if (layout_.texts.contains("names")) return csv_cell(layout_.texts.at("names")[row]);
    return std::to_string(layout_.source_rows.empty() ? row : layout_.source_rows[row]);
  }

  std::string cells(const RowColumn& column, std::span<double> values) const {
    const Scores scores = scores_of(column);
    std::string text;
    const auto top = std::ranges::max_element(values);
    const double most = *top;
    // A skipped image has no class.
    if (scores == Scores::kClasses)
      text = "," + (std::isnan(most) ? "" : csv_cell(class_name(top - values.begin())));
    if (scores == Scores::kBinary && values.size() == 1)
      text = std::isnan(most) ? "," : (most > 0 ? ",1" : ",0");
    double total = 0;
    for (double& value : values) {
      if (scores == Scores::kBinary) value = 1 / (1 + std::exp(-value));
      if (scores == Scores::kClasses) total += value = std::exp(value - most);
    }
    for (const double value : values)
      text += fmt::format(",{}",
                          static_cast<float>(scores == Scores::kClasses ? value / total : value));
    return text;
  }

 private:
  Scores scores_of(const RowColumn& column) const {
    return column.name == "outputs" && column.row.dtype == DType::kFloat32 ? scores_
                                                                           : Scores::kValues;
  }

  std::string class_name(int64_t number) const {
    return number < std::ssize(class_names_) ? class_names_[number] : std::to_string(number);
  }

  const RowFileLayout& layout_;
  Scores scores_;
  std::vector<std::string> class_names_;
};

}  // namespace

std::string last_cells_of(const RowFileLayout& layout) {
  return fmt::format(",{},{}\n", csv_cell(layout.run),
                     layout.step ? std::to_string(*layout.step) : "");
}

void check_fits_table(const RowFileLayout& layout) {
  for (const auto& [name, row] : layout.columns) {
    if (std::ranges::count_if(row.shape, [](int64_t size) { return size > 1; }) <= 1) continue;
    throw InputError(fmt::format(
        "a sample's '{}' has the shape {}, which a line of CSV does not suit: give -o FILE.h5",
        name, shape_text(row.shape)));
  }
}

void write_table(const Path& predictions, const RowFileLayout& layout, Scores scores,
                 WritableFile& table) {
  const TableWriter writer(layout, scores);
  table.append(bytes_of(writer.header()));
  const std::string last = last_cells_of(layout);
  int64_t row_bytes = 64;
  for (const RowColumn& column : layout.columns) row_bytes += 4 * column.row.bytes();
  for (const Range piece : reading_pieces(layout.rows, 1, row_bytes)) {
    std::vector<std::string> lines(piece.size());
    for (int64_t i = 0; i < piece.size(); ++i) lines[i] = writer.first_cell(piece.begin + i);
    for (const RowColumn& column : layout.columns) {
      const Hdf5Array array(predictions, column.name);
      const int64_t width = element_count(column.row.shape);
      if (column.row.dtype == DType::kInt64) {
        std::vector<int64_t> values(piece.size() * width);
        array.read(piece, DType::kInt64, std::as_writable_bytes(std::span(values)));
        for (int64_t i = 0; i < std::ssize(values); ++i)
          lines[i / width] += fmt::format(",{}", values[i]);
        continue;
      }
      std::vector<double> values = array.read_doubles(piece);
      for (int64_t i = 0; i < piece.size(); ++i)
        lines[i] += writer.cells(column, std::span(values).subspan(i * width, width));
    }
    std::string text;
    for (const std::string& line : lines) text += line + last;
    table.append(bytes_of(text));
    note_progress();
  }
}

}  // namespace stint
