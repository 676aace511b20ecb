#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stint/model/model.hpp"
#include "train/backend.hpp"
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

/// What a model's own loss leaves out or weighs, as far as its graph shows.
struct UnevenMeans {
  std::vector<int64_t> labels;
  bool has_weights = false;
  /// What its cross-entropy ignores, if Stint counts for that.
  std::optional<int64_t> counted_label = std::nullopt;
  /// Whether the loss is one cross-entropy, with no smoothing or weights.
  bool is_log_loss = false;
};

/// Outputs that an exported model gets beside its own loss, if it is measured: what its
/// cross-entropy compares, which may be shifted or flattened, with -100 for a label that it
/// ignores.
inline constexpr const char* kComparedScores = "compared scores";
inline constexpr const char* kComparedLabels = "compared labels";

/// What a network is made for.
struct NetworkRequest {
  const ModelConfig& config;
  const Schema& data;
  at::Device device;
  int64_t batch_size;
  bool own_loss;
  bool validates;
  bool sync_bn;
  bool trains;
  /// Whether Stint measures its outputs against labels.
  bool is_measured;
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

  const UnevenMeans& uneven_means() const { return uneven_; }

  /// What it has guessed while it was made.
  const Trial& findings() const { return findings_; }

  /// A checksum of each attribute that is no tensor, by its name.
  virtual std::map<std::string, std::string> attribute_digests() const { return {}; }

  /// `inputs` are in the order of the data's fields.
  virtual Outputs run(const std::vector<at::Tensor>& inputs, bool training) = 0;

 protected:
  std::vector<NetworkTensor> tensors_;
  std::vector<InputForm> inputs_;
  UnevenMeans uneven_;
  Trial findings_;
};

/// Throws InputError if the model cannot be read, is not supported, or does not fit the data.
std::unique_ptr<Network> make_network(const NetworkRequest& request);

/// Of its values. It waits for the device.
std::string digest_of(const at::Tensor& tensor);

/// See `BackendSpec::model_file_digest`.
std::string model_file_digest(const Path& path);

}  // namespace stint
