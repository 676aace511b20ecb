#pragma once

#include "backends/libtorch/network/network.hpp"
#include "train/backend.hpp"

namespace stint {

/// A network's tensors as the core sees them, and their move to the device.
class ModelTensors {
 public:
  /// Moves those that training does not change to the device.
  ModelTensors(const std::vector<NetworkTensor>& tensors, at::Device device);

  const std::vector<ModelTensor>& described() const { return described_; }
  /// See `Backend::bind`. Returns the trained tensors, in the order of the layout.
  std::vector<at::Tensor> bind(const std::vector<void*>& places);
  /// Throws InputError if the model has written to a parameter or a constant.
  void check_unchanged() const;

 private:
  const std::vector<NetworkTensor>& tensors_;
  at::Device device_;
  std::vector<ModelTensor> described_;
  /// What `own_memory` points to.
  std::vector<at::Tensor> kept_;
  /// libtorch's count of the writes to each, once it is bound.
  std::vector<int64_t> versions_;
};

}  // namespace stint
