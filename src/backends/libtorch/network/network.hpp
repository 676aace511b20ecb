#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stint/model/model.hpp"
#include "train/train_config.hpp"

namespace stint {

/// One name of a network's tensor. Tied names share the tensor.
struct NetworkTensor {
  enum class Role {
    kParameter,
    /// A buffer that training changes. It is float32 or int64.
    kState,
    kConstant,
  };

  std::string name;
  at::Tensor tensor;
  Role role;
  /// Whether PyTorch's `state_dict` has it.
  bool listed = true;
};

/// For a buffer of which it is not known whether the model changes it.
NetworkTensor::Role guess_role(const at::Tensor& buffer);

/// How a network takes one of its inputs, or the targets.
struct InputForm {
  /// Empty for targets, which keep their type.
  std::optional<at::ScalarType> type = at::kFloat;
  /// Of one sample, if it differs from the data's by axes of length 1.
  std::optional<Shape> shape = std::nullopt;
  /// If above 0, the values are tokens below this.
  int64_t token_count = 0;
};

/// What a network is made for.
struct NetworkRequest {
  const ModelConfig& config;
  const Schema& data;
  at::Device device;
  int64_t batch_size;
  bool own_loss;
  bool validates;
  bool sync_bn;
};

/// A C++, TorchScript or exported model. The back end moves its tensors to the device by
/// `set_data`.
class Network {
 public:
  virtual ~Network() = default;

  /// Those that the flags or the model freeze do not require a gradient.
  const std::vector<NetworkTensor>& tensors() const { return tensors_; }
  /// One for each input of the data, and then one for the targets if it takes them.
  const std::vector<InputForm>& inputs() const { return inputs_; }

  virtual Outputs run(const std::vector<at::Tensor>& inputs, bool training) = 0;

 protected:
  std::vector<NetworkTensor> tensors_;
  std::vector<InputForm> inputs_;
};

/// Throws InputError if the model cannot be read, is not supported, or does not fit the data.
std::unique_ptr<Network> make_network(const NetworkRequest& request);

/// See `BackendSpec::model_file_digest`.
std::string model_file_digest(const Path& path);

}  // namespace stint
