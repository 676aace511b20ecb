#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "io/file_system.hpp"
#include "sources/common/array_file.hpp"
#include "sources/discovery.hpp"

namespace stint {

// CMake writes this list from the `stint_format` lines.
#define STINT_FORMAT(folder) std::vector<Format> folder##_formats();
#include "formats.inc"
#undef STINT_FORMAT

namespace {

std::string start_of(const Path& file) {
  const auto open = open_input(file);
  std::string start(std::min<int64_t>(512, open->size()), '\0');
  open->read(0, std::as_writable_bytes(std::span(start)));
  return start;
}

}  // namespace

const std::vector<Format>& formats() {
  static const std::vector<Format> all = [] {
    std::vector<Format> list;
#define STINT_FORMAT(folder) std::ranges::move(folder##_formats(), std::back_inserter(list));
#include "formats.inc"
#undef STINT_FORMAT
    // Those would claim every folder.
    std::ranges::stable_partition(list, std::logical_not(), &Format::walks_folders);
    return list;
  }();
  return all;
}

const Format* format_by_name(const Path& file) {
  const std::string name = lower_case(file.filename().string());
  for (const Format& format : formats()) {
    if (format.is_chosen != nullptr) continue;
    for (const std::string& extension : format.extensions) {
      if (name.ends_with(extension)) return &format;
    }
  }
  return nullptr;
}

const Format* format_of(const Path& file) {
  const Format* named = format_by_name(file);
  if (named != nullptr && named->has_signature == nullptr) return named;
  const std::string start = start_of(file);
  // HDF5 is tried last: one of its files inside a TAR would pass for one with a user block.
  for (const Format& format : std::views::reverse(formats())) {
    if (format.has_signature != nullptr && format.has_signature(file, start)) return &format;
  }
  if (start.starts_with("CDF\1") || start.starts_with("CDF\2") || start.starts_with("CDF\5"))
    throw InputError(
        file.string() +
        " is netCDF-3, and only netCDF-4 is read. Convert it with `nccopy -k nc4 OLD NEW`, "
        "or xarray's `open_dataset(OLD).to_netcdf(NEW, format=\"NETCDF4\")`");
  if (named != nullptr && start.starts_with("version https://git-lfs"))
    throw InputError(file.string() + " is a Git LFS pointer: run `git lfs pull`");
  if (named == nullptr || named->may_lack_signature) return named;
  throw InputError(file.string() + " is not " + named->name);
}

bool is_array_file(const Path& file) {
  if (format_of(file) != nullptr) return false;
  const std::string start = start_of(file);
  const std::string extension = lower_case(file.extension().string());
  return has_array_signature(start) || start.starts_with("\x1f\x8b") || extension == ".npy" ||
         extension == ".npz";
}

}  // namespace stint
