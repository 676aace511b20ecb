#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/recovery.hpp"

namespace stint {

struct FolderRequest {
  Path output;
  bool takes_average = false;
  /// "fp32", "bf16" or "fp16". Empty leaves each tensor in its type.
  std::string precision;
};

/// Writes a checkpoint's weights, with the files that its `export.json` holds, as a folder that
/// Hugging Face's libraries open. The folder appears only when it is whole. Returns its files'
/// names. Throws InputError if it would not be the model that was trained.
std::vector<std::string> write_model_folder(const Checkpoint& checkpoint,
                                            const FolderRequest& request);

}  // namespace stint
