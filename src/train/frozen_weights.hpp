#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/snapshot.hpp"
#include "train/train_config.hpp"
#include "train/weights_file.hpp"

namespace stint {

/// A model's frozen parameters. Under `--save-weights trainable`, a file has only the digest of
/// each one that a later launch can have again: from building the model, or from `--init-weights`.
class FrozenWeights {
 public:
  FrozenWeights(Device& device, const TrainConfig& config)
      : device_(device),
        leaves_out_(config.save_weights == "trainable"),
        base_(config.init_weights) {}

  void add(TensorRef tensor) { tensors_.push_back(std::move(tensor)); }

  /// As `load_weights`. What the file has left out must be in `tensors` already, or in the file
  /// that its run started from. Otherwise it throws InputError.
  int64_t load(const WeightFiles& file, std::vector<TensorRef> tensors,
               const std::vector<std::string>& skipped, bool is_checkpoint);

  /// Call it only once the weights are loaded.
  Payload file_of(std::string name, std::vector<TensorRef> tensors);

 private:
  using Digests = std::map<std::string, std::string>;

  std::string digest_of(const TensorRef& tensor) const;
  Digests digests() const;
  void take_left_out(const WeightFiles& file, const std::vector<TensorRef>& tensors);

  Device& device_;
  bool leaves_out_;
  std::string base_;
  std::vector<TensorRef> tensors_;
  std::optional<Digests> left_out_;
};

}  // namespace stint
