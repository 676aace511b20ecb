#pragma once

#include <ATen/ATen.h>

#include <span>
#include <unordered_set>

namespace stint {

/// Lets a backward pass write a parameter's gradient straight into the flat gradient buffer, which
/// saves copying it there. While one of these lives, it serves the thread that made it.
class GradientSlots {
 public:
  /// The two buffers have one layout.
  GradientSlots(std::span<const float> weights, std::span<float> gradients)
      : weights_(weights), gradients_(gradients) {
    current = this;
  }
  ~GradientSlots() { current = nullptr; }
  GradientSlots(const GradientSlots&) = delete;
  GradientSlots& operator=(const GradientSlots&) = delete;

  /// Uninitialised room for the gradient of a contiguous tensor: its slot if it is a parameter that
  /// has not asked before, as a tied one may have, and else new memory.
  static at::Tensor take(const at::Tensor& parameter) {
    const float* address = parameter.const_data_ptr<float>();
    if (current == nullptr || !parameter.is_leaf() || !parameter.requires_grad() ||
        address < current->weights_.data() || address >= std::to_address(current->weights_.end()) ||
        !current->taken_.insert(address).second) {
      return at::empty_like(parameter);
    }
    return at::from_blob(&current->gradients_[address - current->weights_.data()],
                         parameter.sizes());
  }

 private:
  static inline thread_local GradientSlots* current = nullptr;

  std::span<const float> weights_;
  std::span<float> gradients_;
  std::unordered_set<const float*> taken_;
};

}  // namespace stint
