#pragma once

#include "sources/hdf5/row_file.hpp"

namespace stint {

/// What a model's main outputs are.
enum class Scores { kValues, kClasses, kBinary };

/// How each line ends: with the run and the step.
std::string last_cells_of(const RowFileLayout& layout);

/// Throws InputError if a table cannot hold such rows.
void check_fits_table(const RowFileLayout& layout);

/// Writes a whole file of predictions again as CSV, with a line for each sample. Scores of classes
/// become the likeliest class and probabilities.
void write_table(const Path& predictions, const RowFileLayout& layout, Scores scores,
                 WritableFile& table);

}  // namespace stint
