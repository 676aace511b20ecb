#pragma once

#include <memory>

#include "stint/io/file_system.hpp"

namespace stint {

/// Opens a file of the user's data. Failing to open or to read it throws InputError.
std::unique_ptr<ReadableFile> open_input(const Path& path);

}  // namespace stint
