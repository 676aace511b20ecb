#pragma once

#include <string>
#include <vector>

#include "stint/comm/communicator.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

/// In the order in which they are preferred, where a folder holds several.
enum class FileFormat { kHdf5, kTar, kTbl, kImages, kArray, kOther };

struct DataFiles {
  FileFormat format = FileFormat::kOther;
  /// In natural order. For `kImages` they are images, or folders that may have some below them.
  std::vector<Path> paths;
};

/// Expands ranges such as `{000..009}` and lists such as `{a,b}`, as a shell does.
std::vector<std::string> expand_braces(const std::string& pattern);

/// By the file's signature, or failing that by its name. Throws InputError if the name claims a
/// format that the file does not have.
FileFormat format_of(const Path& file);

/// The shards, archives or images that files, folders, globs or brace ranges name. Other files in a
/// folder or glob are passed over. Throws InputError if there are none.
DataFiles find_data_files(const std::vector<std::string>& patterns);

/// Collective. Rank 0 looks, for all.
DataFiles find_data_files(const Communicator& ranks, const std::vector<std::string>& patterns);

/// The paths relative to the deepest folder that holds them all.
std::vector<std::string> relative_names(const std::vector<Path>& paths);

/// A hash of the file's size and of a few pieces of it.
uint64_t fingerprint_of(const Path& file);

}  // namespace stint
