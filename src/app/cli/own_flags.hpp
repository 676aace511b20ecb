#pragma once

#include <cxxopts.hpp>

#include "app/cli/commands.hpp"
#include "io/file_system.hpp"

namespace stint {

/// For a command that takes no flag of `train`. Throws InputError.
inline cxxopts::ParseResult parse_own_flags(cxxopts::Options& parser, const Arguments& arguments) {
  std::vector<const char*> words{"stint"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  try {
    return parser.parse(static_cast<int>(words.size()), words.data());
  } catch (const cxxopts::exceptions::exception& error) {
    throw InputError(error.what());
  }
}

/// The absolute path of a folder to make. Throws InputError if anything but an empty one is there.
inline Path new_folder(const std::string& name) {
  Path path = real_path(std::filesystem::absolute(name) / "");
  if (!path.has_filename()) path = path.parent_path();
  if (leads_anywhere(path) && !(is_folder(path) && posix_file_system().list(path).empty()))
    throw InputError(path.string() + " exists: choose a new or empty folder");
  return path;
}

}  // namespace stint
