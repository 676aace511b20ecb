#include <nanobind/stl/string.h>

#include "app/jobs/local_ranks.hpp"
#include "base/checksum.hpp"
#include "base/log.hpp"
#include "base/version.hpp"
#include "bridge.hpp"
#include "io/passing_errors.hpp"

namespace stint {
namespace {

void raise_in_python(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("stint.errors").attr("Error");
    const bool is_agreed = dynamic_cast<const AgreedError*>(&error) != nullptr;
    PyErr_SetObject(type.ptr(),
                    type(to_python(error.what()), static_cast<int>(error.code()), is_agreed).ptr());
  }
}

void write_in_python(std::string_view text, bool is_problem) {
  const nb::gil_scoped_acquire gil;
  failure_of([&] {
    const nb::object stream = nb::module_::import_("sys").attr(is_problem ? "stderr" : "stdout");
    stream.attr("write")(to_python(text));
    stream.attr("flush")();
  });
}

void bind_plumbing(nb::module_& module) {
  module.attr("version") = std::string(version());
  module.def("log", [](int level, nb::handle text) {
    log::write(static_cast<log::Level>(level), from_python(text).get<std::string>());
  });
  module.def("log_through_python",
             [](bool does) { log::redirect(does ? write_in_python : nullptr); });
  module.def("checksum",
             [](const nb::ndarray<nb::ro, uint8_t, nb::c_contig, nb::device::cpu>& bytes) {
               return checksum_of(std::as_bytes(std::span(bytes.data(), bytes.size())));
             });
  module.def("is_passing", is_passing);
  module.def("hand_over_exit_code", hand_over_exit_code);
}

}  // namespace
}  // namespace stint

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own.
NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(stint::raise_in_python);
  stint::bind_plumbing(module);
  stint::bind_ranks(module);
  stint::bind_data(module);
  stint::bind_training(module);
}
