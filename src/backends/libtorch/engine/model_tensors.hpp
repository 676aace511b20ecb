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
  /// See `Backend::take_loaded_tensors`.
  void take_loaded() const;

  /// A checksum of each parameter and constant, by its name. It waits for the device.
  std::map<std::string, std::string> digests() const;

  /// Throws InputError if the model has written to a parameter or a constant.
  void check_unchanged() const;

 private:
  const std::vector<NetworkTensor>& tensors_;
  at::Device device_;
  std::vector<ModelTensor> described_;
  /// A tensor, and what its `own_memory` points to. That is a copy if Stint does not store its
  /// type.
  std::vector<std::pair<at::Tensor, at::Tensor>> kept_;
  /// libtorch's count of the writes to each, once it is bound.
  std::vector<int64_t> versions_;
};

/// Throws InputError.
[[noreturn]] void refuse_hidden_state(const std::string& name);

}  // namespace stint
