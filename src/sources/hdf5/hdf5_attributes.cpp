#include "sources/hdf5/hdf5_attributes.hpp"

#include <array>
#include <cmath>

namespace stint {
namespace {

/// Invalid unless it exists and has 1 to 1,000 values.
Hdf5Handle open_attribute(hid_t dataset, const char* name, hssize_t& count) {
  if (H5Aexists(dataset, name) <= 0) return Hdf5Handle();
  Hdf5Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  count = H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(attribute.get())).get());
  return count >= 1 && count <= 1000 ? std::move(attribute) : Hdf5Handle();
}

/// Clears `is_single` if they are not stored as float32.
std::vector<double> number_attribute(hid_t dataset, const char* name, bool& is_single) {
  hssize_t count = 0;
  const Hdf5Handle attribute = open_attribute(dataset, name, count);
  if (!attribute.valid()) return {};
  std::vector<double> values(count);
  if (H5Aread(attribute.get(), H5T_NATIVE_DOUBLE, values.data()) < 0) return {};
  const Hdf5Handle type(H5Aget_type(attribute.get()));
  is_single &= H5Tget_class(type.get()) == H5T_FLOAT && H5Tget_size(type.get()) == sizeof(float);
  return values;
}

}  // namespace

std::string text_attribute(hid_t dataset, const char* name) {
  hssize_t count = 0;
  const Hdf5Handle attribute = open_attribute(dataset, name, count);
  if (!attribute.valid() || count != 1) return "";
  const Hdf5Handle type(H5Aget_type(attribute.get()));
  if (H5Tget_class(type.get()) != H5T_STRING) return "";
  if (H5Tis_variable_str(type.get()) > 0) {
    char* stored = nullptr;
    H5Aread(attribute.get(), type.get(), static_cast<void*>(&stored));
    std::string text = stored != nullptr ? stored : "";
    H5free_memory(stored);
    return text;
  }
  std::string text(std::min<size_t>(H5Tget_size(type.get()), 1 << 20), '\0');
  if (text.size() != H5Tget_size(type.get()) ||
      H5Aread(attribute.get(), type.get(), text.data()) < 0)
    return "";
  return text.substr(0, text.find('\0'));
}

std::vector<std::string> dimensions_of(hid_t dataset) {
  hssize_t count = 0;
  const Hdf5Handle attribute = open_attribute(dataset, "DIMENSION_LIST", count);
  if (!attribute.valid()) return {};
  std::vector<hvl_t> lists(count);
  if (H5Aread(attribute.get(), Hdf5Handle(H5Tvlen_create(H5T_STD_REF_OBJ)).get(), lists.data()) < 0)
    return {};
  std::vector<std::string> names;
  for (const hvl_t& scales : lists) {
    std::array<char, 256> name{};
    if (scales.len > 0 && H5Rget_name(dataset, H5R_OBJECT, scales.p, name.data(), name.size()) > 0)
      names.push_back(Path(name.data()).filename());
    H5free_memory(scales.p);
  }
  return std::ssize(names) == count ? names : std::vector<std::string>();
}

Packing packing_of(hid_t dataset, hid_t type) {
  const bool is_float = H5Tget_class(type) == H5T_FLOAT;
  const size_t width = H5Tget_size(type);
  Packing packing{.is_single = width <= (is_float ? 4U : 2U)};
  for (const double scale : number_attribute(dataset, "scale_factor", packing.is_single))
    packing.scale = scale;
  for (const double offset : number_attribute(dataset, "add_offset", packing.is_single))
    packing.offset = offset;
  if (!is_float && H5Tget_sign(type) != H5T_SGN_NONE &&
      text_attribute(dataset, "_Unsigned") == "true")
    packing.wrap = std::ldexp(1, static_cast<int>(8 * width));
  for (const char* name : {"_FillValue", "missing_value"}) {
    bool unused = false;
    for (const double value : number_attribute(dataset, name, unused))
      packing.missing.push_back(is_float && width == sizeof(float) ? static_cast<float>(value)
                                                                   : value);
  }
  return packing;
}

}  // namespace stint
