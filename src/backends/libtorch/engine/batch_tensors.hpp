#pragma once

#include "backends/libtorch/network/network.hpp"
#include "data/device_loader.hpp"
#include "train/backend.hpp"

namespace stint {

struct BatchTensors {
  /// All that the network takes.
  std::vector<at::Tensor> arguments;
  at::Tensor targets;
};

/// Turns batches into what a network and its loss take.
class BatchReader {
 public:
  BatchReader(Device& device, Schema data, std::vector<InputForm> forms, LossConfig loss);

  size_t fields() const { return data_.fields.size(); }

  /// See `Backend::check`.
  void check(const Batch& batch) const;
  /// The tensors may share the batch's memory.
  BatchTensors tensors_of(const DeviceBatch& batch) const;
  /// For people: the types, shapes and values.
  std::string first_sample_text(const BatchTensors& tensors) const;

  /// One sample of zeros.
  std::vector<at::Tensor> blank_arguments() const;

 private:
  /// One field of a batch, as it is stored.
  at::Tensor stored(size_t field, std::byte* values, int64_t samples, at::Device place) const;
  /// Applies `Schema::device_norms`, which `norms` holds on that device.
  at::Tensor normalised(const at::Tensor& bytes, Device& device,
                        const kernels::ChannelNorm* norms) const;
  at::Tensor in_form(const at::Tensor& values, size_t argument) const;

  Device& device_;
  Schema data_;
  std::vector<InputForm> forms_;
  LossConfig loss_;
  Buffer<kernels::ChannelNorm> norms_;
};

}  // namespace stint
