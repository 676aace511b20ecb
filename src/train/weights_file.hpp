#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "io/safetensors.hpp"

namespace stint {

/// In a file's metadata, under `--save-weights trainable`: JSON with "TYPE:CHECKSUM" by the name of
/// each weight that is left out, and the `--init-weights` that those may have come from.
inline constexpr const char* kLeftOutKey = "frozen";
inline constexpr const char* kBaseKey = "base";

/// The tensors of a safetensors file, or of the shards that a `.index.json` lists. A folder stands
/// for the one of those that Hugging Face writes in it.
class WeightFiles {
 public:
  /// Throws InputError, with the cure for a file of another kind.
  explicit WeightFiles(const Path& path);

  /// The file that has each tensor, by the tensor's name.
  const std::map<std::string, const SafetensorsReader*>& tensors() const { return tensors_; }
  const Shape& shape_of(const std::string& name) const {
    return tensors_.at(name)->entries().at(name).shape;
  }

  const std::map<std::string, std::string>& left_out() const { return left_out_; }
  const std::string& base() const { return base_; }

  /// Whether it lies in a checkpoint, which its run may delete.
  bool is_in_checkpoint() const;

  /// Of the bytes of all its files. That of a single file is the file's own.
  std::string checksum() const;

 private:
  std::vector<Path> paths_;
  std::deque<SafetensorsReader> readers_;
  std::map<std::string, const SafetensorsReader*> tensors_;
  std::map<std::string, std::string> left_out_;
  std::string base_;
};

/// A tensor's name without what DistributedDataParallel and `torch.compile` add to it.
std::string unwrapped_name(std::string name);

/// Fills a model's tensors from the files, and returns how many that were. Those that `skipped`
/// names, by `names_tensor`, are left out on both sides. Throws InputError, listing the tensors
/// that are missing, unexpected or misshapen, unless the rest match.
int64_t load_weights(const WeightFiles& files, Device& device, std::vector<TensorRef> tensors,
                     const std::vector<std::string>& skipped = {});

/// Fills those of the tensors that the files have, with the same shape.
void load_some_weights(const WeightFiles& files, Device& device,
                       const std::vector<TensorRef>& tensors);

}  // namespace stint
