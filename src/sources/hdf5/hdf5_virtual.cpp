
#include <filesystem>
#include <vector>

#include "base/environment.hpp"
#include "sources/hdf5/hdf5_handle.hpp"

namespace stint {
namespace {

namespace fs = std::filesystem;

/// Reads a name through a call that first says how long it is.
template <typename Get>
std::string text_from(Get get) {
  std::string text(std::max<ssize_t>(0, get(nullptr, 0)), '\0');
  get(text.data(), text.size() + 1);
  return text;
}

/// Where the library looks for a source file, in its order.
std::vector<fs::path> places_for(const fs::path& source, const fs::path& own_file) {
  if (source == ".") return {own_file};
  const fs::path name = source.is_absolute() ? source.filename() : source;
  std::vector<fs::path> places;
  if (source.is_absolute()) places.push_back(source);
  for (const std::string& prefix : split(environment("HDF5_VDS_PREFIX").value_or(""), ':')) {
    if (!prefix.empty()) places.push_back(prefix / name);
  }
  std::error_code ignored;
  places.insert(places.end(), {own_file.parent_path() / name, name,
                               fs::canonical(own_file, ignored).parent_path() / name});
  return places;
}

std::optional<std::string> find_missing(hid_t dataset, int depth) {
  constexpr int kDeepest = 8;
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  size_t count = 0;
  if (H5Pget_layout(creation.get()) != H5D_VIRTUAL) return std::nullopt;
  if (depth > kDeepest) return "a loop of virtual datasets";
  H5Pget_virtual_count(creation.get(), &count);
  const std::string own_file =
      text_from([&](char* to, size_t size) { return H5Fget_name(dataset, to, size); });
  for (size_t i = 0; i < count; ++i) {
    const std::string file_name = text_from([&](char* to, size_t size) {
      return H5Pget_virtual_filename(creation.get(), i, to, size);
    });
    const std::string name = text_from([&](char* to, size_t size) {
      return H5Pget_virtual_dsetname(creation.get(), i, to, size);
    });
    // A numbered series of sources ends where its files do, so none of them can be missing.
    if ((file_name + name).find("%b") != std::string::npos) continue;
    Hdf5Handle file;
    for (const fs::path& place : places_for(file_name, own_file)) {
      if (!file.valid()) file = open_for_reading(place);
    }
    const Hdf5Handle source(H5Dopen2(file.get(), name.c_str(), H5P_DEFAULT));
    if (!source.valid()) return std::string("'").append(name).append("' in ").append(file_name);
    if (auto deeper = find_missing(source.get(), depth + 1)) return deeper;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> missing_virtual_source(hid_t dataset) {
  return find_missing(dataset, 0);
}

}  // namespace stint
