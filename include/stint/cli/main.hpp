#pragma once

namespace stint {

/// The whole program. Returns the exit code.
int main(int argc, const char* const* argv);

/// Starts the process's clock and catches the stop signals. `main` calls it too, but loading
/// libtorch takes long enough for a signal to come first, so a program does well to run it from
/// `.preinit_array`.
void prepare_process();

}  // namespace stint
