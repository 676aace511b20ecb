#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <set>

#include "base/json.hpp"
#include "comm/world.hpp"
#include "data/data_config.hpp"
#include "data/source.hpp"
#include "data/stream_order.hpp"
#include "sources/common/targets.hpp"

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
  /// Those of `--target-path`, if it is given.
  DataFiles target_files = {};
  /// For a format that walks folders: files and folders that are not part of this side.
  std::vector<Path> left_out = {};
  /// Whether `input` and `target` are the training data's, which the validation data may spell
  /// with its own split, as in `test_x`.
  bool has_training_names = false;
  /// Whether the run began before guesses were kept, and so has made none but the earliest.
  bool from_release = false;
  /// `--label-order`, or what the run has taken for it.
  std::string label_order = run.config.label_order;
  /// Whether netCDF's packing is left as it is.
  bool keeps_packing = false;

  /// Whether the run's classes have names such as "10", which are not their places, so that a label
  /// that is a number means such a name.
  bool numbers_are_names = false;

  /// For the first data path of a run.
  static SideRequest of(const DataRequest& run, DataFiles files);
  /// How many of `rows` to use. Throws AgreedError if `--num-samples` asks for more.
  int64_t rows_to_use(int64_t rows) const;
  TargetRequest targets() const {
    return {run.kind,
            {run.config.num_classes.value_or(kMostClasses), run.ignore_label},
            numbers_are_names};
  }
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
  /// What numeric labels mean, if a list says so.
  std::vector<std::string> class_list = {};
  /// Of the labels of each file, by its first row. Empty if they are not known.
  std::map<int64_t, LabelSummary> labels = {};
  /// For `--split-by` and streaming: runs of neighbouring rows, and the first row of each file.
  Blocks blocks = {};
  std::set<int64_t> file_starts = {};
  /// If above 0, streamed blocks are shuffled in pieces of this many rows.
  int64_t piece_rows = 0;
  /// Whether `SideRequest::left_out` holds all of it, which is then kept.
  bool is_all_left_out = false;
  /// Whether its files have netCDF's packing, whether or not that is undone.
  bool is_packed = false;
  /// For the log: what was guessed, and where that differs from what a release did.
  std::vector<std::string> notes = {};
  std::vector<std::string> upgrades = {};
  /// What `--input` and `--target` were guessed to be.
  std::optional<std::pair<std::string, std::string>> names = {};
  /// What it holds in memory already.
  int64_t memory_bytes = 0;
  /// The most rows that are held out for validation, unless `--val-fraction` asks for more.
  int64_t most_held_out = INT64_MAX;
  /// Collective, and optional. It is called once both sides are indexed, with the classes of both.
  std::function<void(DataSide&, const Classes&, const std::optional<StreamPlan>&)> open = {};
};

/// Collective. The side for a source that is ready to read. Every rank calls `make`, which may
/// throw InputError. It applies `--num-samples`. A resume recognises it by its size, its files'
/// fingerprints and a few of its samples.
DataSide side_of(const World& world, const SideRequest& request,
                 const std::function<std::shared_ptr<Source>()>& make);

/// Collective. Indexes the files by their format.
DataSide index_side(const World& world, const SideRequest& request);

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
  /// Whether a target of NaN is a missing one.
  bool may_lack_targets = false;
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
  /// For a format that flags choose, whatever the files are called. Of a folder or a glob it gets
  /// the files with the first of its extensions that any has.
  bool (*is_chosen)(const DataConfig&) = nullptr;
};

/// The paths relative to the deepest folder that holds them all.
std::vector<std::string> relative_names(const std::vector<Path>& paths);

/// A hash of the file's size and of a few pieces of it.
uint64_t fingerprint_of(const Path& file);

/// Cuts `rows` rows into pieces of about 16 MiB that are whole chunks, so none is decompressed
/// twice.
std::vector<Range> reading_pieces(int64_t rows, int64_t chunk_rows, int64_t row_bytes);

}  // namespace stint
