#pragma once

#include "stint/data/device_loader.hpp"
#include "stint/network/network.hpp"

namespace stint {

struct BatchTensors {
  /// All that the network takes.
  std::vector<at::Tensor> arguments;
  at::Tensor targets;
};

/// Turns batches into what a network and its loss take.
class BatchReader {
 public:
  BatchReader(Device& device, SourceInfo data, std::vector<InputForm> forms, LossConfig loss);

  /// See `Engine::check`.
  void check(const Batch& batch) const;
  /// The tensors may share the batch's memory.
  BatchTensors tensors_of(const DeviceBatch& batch) const;
  /// One sample of zeros.
  std::vector<at::Tensor> blank_arguments() const;

 private:
  /// Each input as it is stored, and then the targets.
  std::vector<at::Tensor> stored(std::byte* inputs, std::byte* targets, int64_t samples,
                                 at::Device place) const;
  /// Applies `SourceInfo::device_norms`, which `norms` holds on that device.
  at::Tensor normalised(const at::Tensor& bytes, Device& device,
                        const passes::ChannelNorm* norms) const;
  at::Tensor in_form(const at::Tensor& values, size_t argument) const;

  Device& device_;
  SourceInfo data_;
  std::vector<TensorSpec> inputs_;
  std::vector<InputForm> forms_;
  LossConfig loss_;
  Buffer<passes::ChannelNorm> norms_;
};

}  // namespace stint
