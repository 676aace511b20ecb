#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stint/base/tensor_spec.hpp"
#include "stint/data/blocks.hpp"
#include "stint/data/subset.hpp"
#include "stint/device/vector_passes.hpp"
#include "stint/transform/stored_sample.hpp"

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
  /// Sorted, if the labels are strings. A name's class is its place here.
  std::vector<std::string> names;
};

/// For a label that is not a whole number from 0 to `limit` - 1.
std::string why_not_a_class(double label, int64_t limit);

/// Called between reads. It may throw, to end the work.
using Poll = std::function<void()>;

struct SourceInfo {
  int64_t rows = 0;
  /// Of one sample.
  TensorSpec input;
  TensorSpec target;
  /// The largest label + 1, or 0 for real targets.
  int64_t classes = 0;
  /// Inputs after the first. A row holds all of them end to end.
  std::vector<TensorSpec> more_inputs = {};
  /// By input: whether it is stored as integers, though it comes as float32. It may be shorter.
  std::vector<bool> whole_inputs = {};
  /// If there are any, the first input is bytes that the device is to normalise, channel by
  /// channel.
  std::vector<passes::ChannelNorm> device_norms = {};

  std::vector<TensorSpec> inputs() const;
  int64_t input_bytes() const;
  bool is_whole(size_t place) const { return place < whole_inputs.size() && whole_inputs[place]; }
  /// "uint8 (28, 28) and float32 (3)"
  std::string inputs_text() const;
};

/// Rows of inputs and targets. Any number of threads may read at once.
class Source {
 public:
  virtual ~Source() = default;

  virtual const SourceInfo& info() const = 0;
  virtual void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const = 0;

  /// Like `read`, for a source whose rows vary at random, by `key` alone.
  virtual void draw(int64_t row, uint64_t key, std::span<std::byte> input,
                    std::span<std::byte> target) const;
  /// For transforms. The sample must not outlive the source. By default it is read whole.
  virtual StoredSample open(int64_t row) const;
  /// For messages.
  virtual std::string name_of(int64_t row) const;
};

/// The rows that one pass, of training or of validation, goes through.
struct Dataset {
  std::shared_ptr<const Source> source;
  Subset subset = Subset::all(0);

  /// If set, the rows instead of `subset`.
  std::shared_ptr<const Blocks> blocks = nullptr;
  /// If above 0, `blocks` are streamed, with shuffle windows of this many rows.
  int64_t window_rows = 0;
  /// Whether random transforms draw anew in each epoch.
  bool varies_by_epoch = false;

  int64_t size() const { return blocks ? blocks->size() : subset.size(); }
  int64_t row(int64_t index) const { return blocks ? blocks->row(index) : subset.row(index); }
};

}  // namespace stint
