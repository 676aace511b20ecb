#pragma once

#include <set>

#include <nlohmann/json.hpp>
#include "base/json.hpp"
#include "comm/world.hpp"
#include "data/data_config.hpp"
#include "data/source.hpp"
#include "data/stream_order.hpp"

namespace stint {

struct Format;

struct DataFiles {
  const Format* format = nullptr;
  /// In natural order.
  std::vector<Path> paths;
};

/// What is asked of the training or the validation data.
struct SideRequest {
  /// The run's settings, and the kind of targets that its loss takes.
  const DataRequest& run;
  DataFiles files;
  /// `--data-path`, `--input`, `--target` and `--labels`, or their `--val-` forms.
  std::string path;
  std::string input;
  std::string target;
  std::string labels;
  std::optional<int64_t> first_rows;
  /// What is left of `--memory-budget`.
  int64_t memory_budget;
  bool is_validation = false;
  /// The side's identity at the last launch, or null.
  Json earlier = {};
  Poll poll = [] {};

  /// For the first data path of a run.
  static SideRequest of(const DataRequest& run, DataFiles files);
  /// How many of `rows` to use. Throws AgreedError if `--num-samples` asks for more.
  int64_t rows_to_use(int64_t rows) const;
  int64_t class_limit() const { return run.config.num_classes.value_or(kMostClasses); }
};

/// The training or the validation data, once it is indexed.
struct DataSide {
  int64_t rows = 0;
  Schema schema;
  /// Null until `open`, for rows that are held in memory or streamed as the budget allows.
  std::shared_ptr<Source> source = nullptr;
  /// "rows" has the types, and "shards" a "name", "rows" and "digest" for each file.
  Json identity = {};
  /// Sorted, if the labels are strings. A LabelledSource's are filled in from it.
  std::vector<std::string> class_names = {};
  /// A checksum of a list that says what numeric labels mean, if there is one.
  std::string class_list = {};
  /// For `--split-by` and streaming: runs of neighbouring rows, and the first row of each file.
  Blocks blocks = {};
  std::set<int64_t> file_starts = {};
  /// What `--input` and `--target` were guessed to be.
  std::optional<std::pair<std::string, std::string>> names = {};
  /// What it holds in memory already.
  int64_t memory_bytes = 0;
  /// Collective, and optional. It is called once both sides are indexed, with the classes of both.
  std::function<void(DataSide&, const Classes&, const std::optional<StreamPlan>&)> open = {};
};

/// Collective. The side for a source that is ready to read. Every rank calls `make`, which may
/// throw InputError. It applies `--num-samples`. A resume recognises it by its size, its files'
/// fingerprints and a few of its samples.
DataSide side_of(const World& world, const SideRequest& request,
                 const std::function<std::shared_ptr<Source>()>& make);

/// Takes the inputs and targets of neighbouring rows.
using TakeRows = std::function<void(int64_t first_row, Bytes inputs, Bytes targets)>;

struct PackSource {
  int64_t rows = 0;
  TensorSpec input;
  TensorSpec target;
  /// If the labels were strings.
  std::vector<std::string> class_names;
  /// Goes through the rows once, in order. It may leave some out.
  std::function<void(const TakeRows&)> read;
};

/// One kind of data file. docs/architecture.md says how to add one.
struct Format {
  /// As in "x is not a TAR".
  std::string name;
  /// In lower case, with the dot.
  std::vector<std::string> extensions;
  /// Collective. It throws AgreedError, so wrap what may fail on one rank in `Communicator::agree`.
  DataSide (*index)(const World&, const SideRequest&);

  /// Judges by a file and its first 512 bytes. Without it, the extension alone decides.
  bool (*has_signature)(const Path&, std::string_view start) = nullptr;
  /// Whether a file with its extension is taken even without the signature.
  bool may_lack_signature = false;
  /// Whether it is given folders, and finds its files below them itself.
  bool walks_folders = false;
  /// For `stint inspect` and `stint pack`, on one rank. Without them, these go by the source that
  /// `index` gives.
  void (*inspect)(const World&, const SideRequest&) = nullptr;
  PackSource (*pack)(const World&, const SideRequest&) = nullptr;
};

/// The paths relative to the deepest folder that holds them all.
std::vector<std::string> relative_names(const std::vector<Path>& paths);

/// A hash of the file's size and of a few pieces of it.
uint64_t fingerprint_of(const Path& file);

/// Cuts `rows` rows into pieces of about 16 MiB that are whole chunks, so none is decompressed
/// twice.
std::vector<Range> reading_pieces(int64_t rows, int64_t chunk_rows, int64_t row_bytes);

}  // namespace stint
