#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "device/vector_kernels.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// What the loss needs its targets to be.
enum class TargetKind {
  kClass,     ///< One int64 label per sample, or per pixel.
  kReal,      ///< float32, of any shape.
  kForModel,  ///< For a model's own loss: int64 or float32 of any shape, and strings as classes.
  kAsStored,  ///< For copying: numbers of any shape as they are, and strings as classes.
  kNone,      ///< For predicting: none are read, and each row has one zero byte in their place.
};

inline constexpr int64_t kMostClasses = 10'000'000;
inline constexpr size_t kMostClassNames = 100'000;

/// How labels become class numbers.
struct Classes {
  /// 0 if the targets are not classes.
  int64_t count = 0;
  /// If the labels are strings. A name's class is its place here.
  std::vector<std::string> names;
};

/// What an ignored label is, unless `--ignore-label` names another. It is PyTorch's.
inline constexpr int64_t kDefaultIgnoredLabel = -100;

/// One tensor of a sample. Integers keep an integer type, so they stay exact.
struct Field {
  std::string name;
  TensorSpec spec;
  /// Whether its first file stores integers, though another may have made it float32.
  bool is_integer = spec.dtype == DType::kInt32 || spec.dtype == DType::kInt64;
  /// If it is stored as a picture could be, the value that would be white. Else 0.
  float white = spec.dtype == DType::kUInt8 ? 255 : 0;
  /// What its values are divided by, where they are taken as floats.
  float divisor = white > 0 ? white : 1;
};

/// What every sample of a source consists of.
struct Schema {
  /// The model's inputs in order, and then the target.
  std::vector<Field> fields;
  /// The largest label + 1, or 0 for real targets.
  int64_t classes = 0;
  /// Whether the first input comes from a decoded picture, which has its channels last.
  bool has_images = false;
  /// If there are any, the first input is bytes that the device is to normalise, channel by
  /// channel.
  std::vector<kernels::ChannelNorm> device_norms = {};
  /// The integer target that does not count.
  int64_t ignored_label = kDefaultIgnoredLabel;
  /// Whether a target may be missing or padded. It is then `ignored_label`, or NaN.
  bool may_lack_targets = false;
  /// Set only for windows of tokens. It names the file and the offset of a row's token, where the
  /// last target has the place after the last input.
  std::function<std::string(int64_t row, int64_t place)> place_of_token = nullptr;

  /// The tokens of a sample, or 0 for other data.
  int64_t window() const { return place_of_token ? input().shape.front() : 0; }
  std::span<const Field> inputs() const { return std::span(fields).first(fields.size() - 1); }
  /// The first input, which is the one that transforms apply to.
  const TensorSpec& input() const { return fields.front().spec; }
  TensorSpec& input() { return fields.front().spec; }
  const TensorSpec& target() const { return fields.back().spec; }
  TensorSpec& target() { return fields.back().spec; }
  /// "uint8 (28, 28) and float32 (3)"
  std::string inputs_text() const;
};

/// Throws InputError, naming its file and offset, for a token of a window that is not below
/// `vocabulary`. `fields` are the row's. It does nothing for other data, or a vocabulary of 0.
void check_vocabulary(const Schema& schema, int64_t row,
                      std::span<const std::span<std::byte>> fields, int64_t vocabulary);

/// The bytes of one sample, with no value counted as more than `widest` bytes.
int64_t sample_bytes(std::span<const Field> fields, int64_t widest = sizeof(int64_t));

}  // namespace stint
