#pragma once

#include <string>
#include <vector>

#include "io/file_system.hpp"
#include "io/table.hpp"

namespace stint {

/// The rows of a table whose cells are parted by commas, semicolons, tabs or else spaces, with
/// quotes as spreadsheets write them. Cells are trimmed, and empty rows are left out. Throws
/// InputError.
std::vector<Row> read_csv(const Path& path);

/// One cell, in quotes if it needs them.
std::string csv_cell(const std::string& text);

}  // namespace stint
