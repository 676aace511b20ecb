// Preloaded into a real stint process, this adds an operator, as a user's program may. None of
// PyTorch's own takes lists of lists of floats.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

TORCH_LIBRARY(tests, library) {
  library.def("affine(Tensor x, float[][] terms) -> Tensor",
              [](const at::Tensor& x, const std::vector<std::vector<double>>& terms) {
                return x.mul(terms.at(0).at(0)).add(terms.at(1).at(0));
              });
}
