#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/range.hpp"
#include "data/blocks.hpp"
#include "data/schema.hpp"
#include "data/stored_sample.hpp"
#include "data/subset.hpp"

namespace stint {

/// Called between reads. It may throw, to end the work.
using Poll = std::function<void()>;

/// Room for one sample: for each field of the schema, exactly its bytes.
using FieldBuffers = std::span<const std::span<std::byte>>;

/// Samples by index. A row is the same in every call, on every rank and in every launch. Any number
/// of threads may read at once.
class Source {
 public:
  Source(int64_t size, Schema schema) : size_(size), schema_(std::move(schema)) {}
  virtual ~Source() = default;

  int64_t size() const { return size_; }
  const Schema& schema() const { return schema_; }

  /// Throws BadSample for one that a run may skip, and InputError for one that it may not.
  virtual void read(int64_t row, FieldBuffers into) const = 0;
  /// Like `read`, for a source whose rows vary at random, by `key` alone.
  virtual void draw(int64_t row, uint64_t /*key*/, FieldBuffers into) const { read(row, into); }
  /// For transforms. The sample must not outlive the source. By default it is read whole.
  virtual StoredSample open(int64_t row) const;
  /// For messages.
  virtual std::string name_of(int64_t row) const;

 protected:
  int64_t size_;
  Schema schema_;
};

/// One sample, in memory of its own.
struct WholeSample {
  WholeSample(const Source& source, int64_t row);

  std::vector<std::vector<std::byte>> fields;
};

/// The size of data that has no end.
inline constexpr int64_t kEndless = int64_t{1} << 52U;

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

  /// If set, only so many of the rows are used, which are spread evenly.
  std::optional<int64_t> most = std::nullopt;
  /// Whether windows of tokens start at other offsets in each epoch. The source's row
  /// `r + k * source->size()` is window `r`, moved on by `k` tokens as far as its file allows.
  bool moves_windows = false;

  int64_t size() const { return std::min(whole_size(), most.value_or(INT64_MAX)); }
  int64_t whole_size() const { return blocks ? blocks->size() : subset.size(); }

  int64_t row(int64_t index) const;

  /// The same, with its window moved as that epoch has it.
  int64_t row(int64_t index, int64_t epoch) const;
};

/// The same inputs, with zeros for targets. It is for data that has none.
std::shared_ptr<const Source> with_blank_targets(std::shared_ptr<const Source> source,
                                                 TensorSpec target);

/// The same samples, with NaN for each real target that equals `value`.
std::shared_ptr<const Source> with_missing_targets(std::shared_ptr<const Source> source,
                                                   float value);

}  // namespace stint
