#pragma once

#include "bridge.hpp"
#include "train/backend.hpp"

namespace stint {

/// `session` is a `stint.session.Session`, which must outlive the back end. Call it without the
/// GIL.
std::unique_ptr<Backend> make_python_backend(nb::handle session, const BackendRequest& request);

}  // namespace stint
