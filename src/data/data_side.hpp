#pragma once

#include <nlohmann/json.hpp>

#include "stint/data/image_source.hpp"
#include "stint/data/run_data.hpp"
#include "stint/data/shard_index.hpp"

namespace stint {

/// The training or the validation data, on its way from names to rows.
struct DataSide {
  const char* name = "";
  /// At most one of these is set.
  std::shared_ptr<const ShardIndex> index = nullptr;
  std::shared_ptr<ImageSource> images = nullptr;
  /// Of the rows as they are stored.
  SourceInfo info = {};
  /// Sorted, if the labels are strings.
  std::vector<std::string> class_names = {};
  /// Null while HDF5 shards are only indexed.
  std::shared_ptr<const Source> source = nullptr;
  Blocks blocks = {};
  /// The first row of each file.
  std::set<int64_t> file_starts = {};
  Json identity = {};
};

struct SideRequest {
  const char* name;
  std::string path;
  DatasetNames names;
  std::string labels;
  std::optional<int64_t> first_rows;
  /// What compressed archives may take.
  int64_t memory_budget;
  bool is_validation;
};

DataSide synthetic_side(const char* name, int64_t rows, int stream, const DataRequest& run);

/// Collective. `earlier` is the side's identity at the last launch, or null.
DataSide index_side(const World& world, const SideRequest& request, const DataRequest& run,
                    const Json& earlier, const Poll& poll);

}  // namespace stint
