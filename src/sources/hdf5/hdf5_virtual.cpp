
#include "sources/hdf5/hdf5_virtual.hpp"

#include <filesystem>
#include <map>
#include <vector>

#include "base/environment.hpp"
#include "io/file_system.hpp"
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

/// Nothing unless the selection is one box.
std::optional<Box> selected_box(hid_t space) {
  const int rank = std::max(0, H5Sget_simple_extent_ndims(space));
  std::vector<hsize_t> first(rank);
  std::vector<hsize_t> last(rank);
  const hssize_t count = H5Sget_select_npoints(space);
  if (count <= 0 || H5Sget_select_bounds(space, first.data(), last.data()) < 0) return std::nullopt;
  Box box{{first.begin(), first.end()}, {}};
  for (int axis = 0; axis < rank; ++axis)
    box.size.push_back(static_cast<int64_t>(last[axis] - first[axis] + 1));
  return element_count(box.size) == count ? std::optional(box) : std::nullopt;
}

}  // namespace

std::optional<VirtualLayout> virtual_layout_of(hid_t dataset) {
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation.get()) != H5D_VIRTUAL) return std::nullopt;
  size_t count = 0;
  H5Pget_virtual_count(creation.get(), &count);
  VirtualLayout layout;
  for (size_t i = 0; i < count; ++i) {
    const auto name_by = [&](auto get) {
      return text_from([&](char* to, size_t size) { return get(creation.get(), i, to, size); });
    };
    Mapping mapping{{}, name_by(H5Pget_virtual_filename), name_by(H5Pget_virtual_dsetname), {}};
    const Hdf5Handle own(H5Pget_virtual_vspace(creation.get(), i));
    const Hdf5Handle source(H5Pget_virtual_srcspace(creation.get(), i));
    const hssize_t values = H5Sget_select_npoints(own.get());
    layout.mapped = values < 0 || layout.mapped < 0 ? -1 : layout.mapped + values;
    if (values == 0) continue;
    const bool is_whole = H5Sget_select_type(source.get()) == H5S_SEL_ALL;
    if (!is_whole) mapping.source_box = selected_box(source.get());
    const std::optional<Box> box = selected_box(own.get());
    layout.is_plain &= box && (is_whole || mapping.source_box) &&
                       (mapping.file + mapping.dataset).find('%') == std::string::npos;
    mapping.box = box.value_or(Box());
    // A numbered series of sources ends where its files do, so none of them can be missing.
    if ((mapping.file + mapping.dataset).find("%b") == std::string::npos)
      layout.mappings.push_back(std::move(mapping));
  }
  return layout;
}

Path find_virtual_source(const Mapping& mapping, const Path& own_file) {
  for (const fs::path& place : places_for(mapping.file, own_file)) {
    bool is_there = false;
    refusal_of([&] { is_there = is_plain_file(place); });
    if (is_there) return place;
  }
  return {};
}

std::optional<Range> unmapped_rows(const VirtualLayout& layout, const Shape& shape, size_t axis) {
  if (!layout.is_plain || shape.empty() || shape[axis] == 0) {
    const bool lacks = layout.mapped >= 0 && layout.mapped < element_count(shape);
    return lacks ? std::optional(Range{0, shape.empty() ? 1 : shape[axis]}) : std::nullopt;
  }
  // By row: how many more of its values are mapped than of the row before.
  std::map<int64_t, int64_t> steps{{0, 0}, {shape[axis], 0}};
  for (const Mapping& mapping : layout.mappings) {
    const Box& box = mapping.box;
    const int64_t per_row = element_count(box.size) / box.size[axis];
    steps[box.start[axis]] += per_row;
    steps[box.start[axis] + box.size[axis]] -= per_row;
  }
  int64_t mapped = 0;
  for (auto step = steps.begin(); step->first < shape[axis]; ++step) {
    mapped += step->second;
    if (mapped < element_count(shape) / shape[axis])
      return Range{step->first, std::next(step)->first};
  }
  return std::nullopt;
}

}  // namespace stint
