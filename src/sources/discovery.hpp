#pragma once

#include <string>
#include <vector>

#include "comm/communicator.hpp"
#include "io/file_system.hpp"
#include "sources/common/format.hpp"

namespace stint {

/// Expands ranges such as `{000..009}` and lists such as `{a,b}`, as a shell does.
std::vector<std::string> expand_braces(const std::string& pattern);

/// In the order in which they are preferred, where a folder holds several.
const std::vector<Format>& formats();

/// The format that the file's name ends like, or null.
const Format* format_by_name(const Path& file);
/// By the file's signature, or failing that by its name, or null. Throws InputError if the name
/// claims a format that the file does not have.
const Format* format_of(const Path& file);
/// Whether it is NPY or IDX, which only `stint pack` reads.
bool is_array_file(const Path& file);

/// The shards, archives or images that files, folders, globs or brace ranges name. Other files in a
/// folder or glob are passed over. Throws InputError if there are none.
DataFiles find_data_files(const std::vector<std::string>& patterns, const DataConfig& config = {});

/// Collective. Rank 0 looks, for all.
DataFiles find_data_files(const Communicator& ranks, const std::vector<std::string>& patterns,
                          const DataConfig& config);

/// Collective. The files that are none of `others`, however their paths are spelt or linked.
/// Folders of images stay as they are.
DataFiles without_files(const Communicator& ranks, DataFiles files,
                        const std::vector<Path>& others);

}  // namespace stint
