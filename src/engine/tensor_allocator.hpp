#pragma once

namespace stint {

/// Makes the tensors that every lane frees and allocates again reuse the same memory.
void install_tensor_allocator();

}  // namespace stint
