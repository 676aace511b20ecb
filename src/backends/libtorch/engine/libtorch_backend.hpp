#pragma once

#include "train/backend.hpp"

namespace stint {

std::unique_ptr<Backend> make_libtorch_backend(const BackendRequest& request);

}  // namespace stint

/// Makes it the process's back end. The core finds this function by its name.
extern "C" void stint_register_libtorch();
