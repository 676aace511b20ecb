#pragma once

#include <memory>

#include "stint/io/file_system.hpp"

namespace stint {

/// The file itself, or if it is gzipped, what it holds, in memory. The InputError that it throws
/// says what is wrong, after the file's name.
std::unique_ptr<ReadableFile> without_gzip(std::unique_ptr<ReadableFile> file);

}  // namespace stint
