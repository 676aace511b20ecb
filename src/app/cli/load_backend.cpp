#include <dlfcn.h>
#include <fmt/format.h>

#include "app/cli/commands.hpp"
#include "app/jobs/own_program.hpp"
#include "train/backend.hpp"

namespace stint {

void load_backend() {
  if (registered_backend()) return;
  if (const auto& problem = wrappers_refusal()) throw InputError(*problem);
  Dl_info core{};
  ::dladdr(reinterpret_cast<void*>(&load_backend), &core);
  const Path path = Path(core.dli_fname).replace_filename("libstint.so.0");
  // Global, so that the core finds the cuBLAS that comes with it.
  void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, "stint_register_libtorch") : nullptr;
  if (entry == nullptr) throw InputError(fmt::format("libtorch cannot be loaded: {}", ::dlerror()));
  reinterpret_cast<void (*)()>(entry)();
}

}  // namespace stint
