#pragma once

#include "stint/formats/array_file.hpp"

namespace stint {

/// Reads the header of an NPY or IDX file, and checks that the file has just the values that it
/// promises. The InputError that it throws says what is wrong, after the file's name.
ArrayHeader read_array_header(const ReadableFile& file);

}  // namespace stint
