#include "sources/hdf5/hdf5_types.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sources/hdf5/hdf5_attributes.hpp"
#include "sources/hdf5/hdf5_filters.hpp"

namespace stint {
namespace {

std::string type_name(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_STRING) return "string";
  if (kind == H5T_ENUM) return H5Tget_nmembers(type) == 2 ? "bool" : "enum";
  const char* integer = kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int";
  const bool big = H5Tget_size(type) > 1 && H5Tget_order(type) == H5T_ORDER_BE;
  return fmt::format("{}{}{}", kind == H5T_FLOAT ? "float" : integer, 8 * H5Tget_size(type),
                     big ? ", big-endian" : "");
}

}  // namespace

Shape shape_of(hid_t space) {
  std::vector<hsize_t> extents(std::max(0, H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return {extents.begin(), extents.end()};
}

std::vector<std::string> fields_of(hid_t dataset) {
  const Hdf5Handle type(H5Dget_type(dataset));
  if (H5Tget_class(type.get()) != H5T_COMPOUND) return {""};
  std::vector<std::string> fields;
  for (int i = 0; i < H5Tget_nmembers(type.get()); ++i) {
    char* name = H5Tget_member_name(type.get(), i);
    if (name != nullptr) fields.emplace_back(name);
    H5free_memory(name);
  }
  return fields;
}

std::optional<ElementType> ElementType::of(hid_t dataset, const std::string& field) {
  if (H5Sget_simple_extent_type(Hdf5Handle(H5Dget_space(dataset)).get()) == H5S_NULL)
    return std::nullopt;
  ElementType element;
  element.field_ = field;
  Hdf5Handle& type = element.leaf_ = Hdf5Handle(H5Dget_type(dataset));
  if (!field.empty()) {
    const int member = H5Tget_class(type.get()) == H5T_COMPOUND
                           ? H5Tget_member_index(type.get(), field.c_str())
                           : -1;
    if (member < 0) return std::nullopt;
    type = Hdf5Handle(H5Tget_member_type(type.get(), member));
  }
  if (H5Tget_class(type.get()) == H5T_ARRAY) {
    element.array_.resize(std::max(0, H5Tget_array_ndims(type.get())));
    H5Tget_array_dims2(type.get(), element.array_.data());
    type = Hdf5Handle(H5Tget_super(type.get()));
  }
  const H5T_class_t kind = H5Tget_class(type.get());
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM && kind != H5T_STRING)
    return std::nullopt;
  return element;
}

Hdf5Handle ElementType::around(hid_t leaf) const {
  Hdf5Handle type(array_.empty() ? H5Tcopy(leaf)
                                 : H5Tarray_create2(leaf, array_.size(), array_.data()));
  if (field_.empty()) return type;
  Hdf5Handle row(H5Tcreate(H5T_COMPOUND, H5Tget_size(type.get())));
  H5Tinsert(row.get(), field_.c_str(), 0, type.get());
  return row;
}

ArrayInfo ElementType::describe(hid_t dataset, std::string name) const {
  ArrayInfo info{std::move(name), shape_of(Hdf5Handle(H5Dget_space(dataset)).get())};
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation.get()) == H5D_CHUNKED) {
    std::vector<hsize_t> chunk(info.shape.size());
    H5Pget_chunk(creation.get(), static_cast<int>(chunk.size()), chunk.data());
    info.chunk = {chunk.begin(), chunk.end()};
  }
  for (const H5Z_filter_t filter : filters_of(creation.get()))
    info.filters.push_back(filter_name(filter));
  info.shape.insert(info.shape.end(), array_.begin(), array_.end());
  info.stored_type = type_name(leaf());
  info.is_text = H5Tget_class(leaf()) == H5T_STRING;
  if (H5Tget_class(leaf()) != H5T_FLOAT)
    info.dtype = info.stored_type == "uint8" ? DType::kUInt8 : DType::kInt64;
  const size_t sign_bytes =
      H5Tget_class(leaf()) == H5T_INTEGER && H5Tget_sign(leaf()) != H5T_SGN_NONE ? 0 : 1;
  info.is_wide = info.dtype == DType::kInt64 && H5Tget_size(leaf()) + sign_bytes > sizeof(int32_t);
  if (field_.empty() && !info.is_text) info.packing = packing_of(dataset, leaf());
  info.is_from_matlab = H5Aexists(dataset, "MATLAB_class") > 0;
  return info;
}

}  // namespace stint
