#pragma once

#include <string>

#include "stint/io/file_system.hpp"

namespace stint {

/// A checksum of what a model file computes: its graph and constants, but not the weights that it
/// starts from, nor where it was made. Throws InputError if the file is not a model.
std::string model_file_digest(const Path& path);

}  // namespace stint
