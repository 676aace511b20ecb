#include "bridge.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "base/text.hpp"

namespace stint {

nb::object to_python(const Json& value) {
  if (value.is_object()) {
    nb::dict fields;
    for (const auto& item : value.items()) fields[to_python(item.key())] = to_python(item.value());
    return fields;
  }
  if (value.is_array()) {
    nb::list items;
    for (const Json& item : value) items.append(to_python(item));
    return items;
  }
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
  }
  if (value.is_boolean()) return nb::bool_(value.get<bool>());
  if (value.is_number_float()) return nb::float_(value.get<double>());
  if (value.is_null()) return nb::none();
  return nb::int_(value.get<int64_t>());
}

Json from_python(nb::handle value) {
  if (nb::isinstance<nb::dict>(value)) {
    Json fields = Json::object();
    for (const auto [key, item] : nb::borrow<nb::dict>(value))
      fields[from_python(key).get<std::string>()] = from_python(item);
    return fields;
  }
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    Json items = Json::array();
    for (const nb::handle item : value) items.push_back(from_python(item));
    return items;
  }
  if (value.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(nb::str(value).ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return std::string(bytes.c_str(), bytes.size());
}

void in_python(nb::handle owner, const std::function<void()>& work) {
  const nb::gil_scoped_acquire gil;
  try {
    work();
  } catch (const nb::python_error& error) {
    const Json said = from_python(owner.attr("explain")(error.value()));
    const std::string message = said.at("message");
    const auto code = said.at("code").get<ExitCode>();
    if (said.at("is_agreed")) throw AgreedError(message, code);
    if (said.at("lacks_memory")) throw OutOfMemory(message);
    throw Error(message, code);
  }
}

}  // namespace stint
