#include <fmt/ranges.h>

#include "base/text.hpp"
#include "data/stream_order.hpp"
#include "sources/common/class_balance.hpp"
#include "sources/hdf5/column.hpp"
#include "sources/hdf5/shard_index.hpp"
#include "sources/hdf5/sorted_data.hpp"
#include "sources/transform/pipeline.hpp"

namespace stint {
namespace {

void print_datasets(const Path& file) {
  std::vector<Row> rows{{"DATASET", "SHAPE", "TYPE", "CHUNKS", "FILTERS"}};
  for (const ArrayInfo& info : list_arrays(file)) {
    rows.push_back({info.name, shape_text(info.shape), info.stored_type,
                    info.chunk.empty() ? "-" : shape_text(info.chunk),
                    info.filters.empty() ? "-" : fmt::format("{}", fmt::join(info.filters, ", "))});
  }
  print_table(rows);
}

void print_class_balance(const Column& labels, const Classes& classes) {
  ClassBalance balance(labels.index().target_rule.missing_target.value_or(-1));
  for (const Shard& shard : labels.index().shards) {
    for (const Range piece :
         reading_pieces(shard.rows.size(), labels.chunk_rows(shard), labels.row_bytes())) {
      std::vector<std::byte> values(piece.size() * labels.row_bytes());
      labels.read(shard, piece, values);
      balance.add(values);
    }
  }
  balance.print(classes, std::ssize(labels.index().shards));
}

void print_reading(const DataRequest& run, const Schema& schema, const Column& inputs,
                   const Column& targets) {
  const StreamPlan plan{run.config.memory_budget, run.lanes,
                        inputs.row_bytes() + targets.row_bytes()};
  const int64_t bytes = inputs.index().rows() * plan.row_bytes;
  const Blocks blocks = blocks_of(inputs, targets);
  const bool streams = bytes > plan.budget;
  fmt::print("\nIts {} would be {} (--memory-budget {}).\n", rounded_size_text(bytes),
             streams ? fmt::format("streamed in {}, with {}", counted(blocks.count(), "block"),
                                   counted(plan.lanes, "lane"))
                     : "held in memory, once per node",
             size_text(plan.budget));
  if (const Mixing mixing = streams ? plan_mixing(inputs, targets, schema, blocks, plan) : Mixing();
      mixing.reads_per_chunk > 1)
    fmt::print("{}: {}.\n", mixing.is_too_slow() ? "`stint train` would refuse it" : "Warning",
               mixing.advice());
  const ArrayInfo& info = inputs.index().inputs[0];
  if (!info.chunk.empty() &&
      element_count(info.chunk) < info.chunk_rows() * element_count(info.row_shape()) / 2) {
    fmt::print(
        "Warning: chunks cut across rows, so one sample takes {} rows and several chunks to read, "
        "which is slow to stream. `stint pack` writes chunks of whole rows.\n",
        info.chunk_rows());
  }
}

void print_use(const World& world, const SideRequest& request) {
  const DataConfig& data = request.run.config;
  const TargetKind kind = request.run.kind;
  const auto index = std::make_shared<ShardIndex>(index_shards(world.all(), request));
  index->keep_first(index->rows());
  const Schema schema = index->describe_rows(kind);
  const Classes classes = index->classes();
  fmt::print(
      "\n{}, with {}\ninputs:  {} as {}{}\ntargets: {} as {}\n", counted(index->rows(), "row"),
      index->axis_text(), printable(index->input_names()), schema.inputs_text(),
      schema.input().dtype == DType::kUInt8 ? ", divided by 255 unless they are all 0 or 1" : "",
      printable(index->target.name),
      kind == TargetKind::kClass ? "classes" : schema.target().text());
  const Column inputs(index, Column::Side::kInput, schema);
  const Column targets(index, Column::Side::kTarget, schema, classes);
  if (kind == TargetKind::kClass) print_class_balance(targets, classes);
  print_reading(request.run, schema, inputs, targets);
  const TransformList transforms = parse_transforms(data.transforms);
  const Channels channels = guess_channels(data.channels, schema.input(), transforms);
  if (!data.transforms.empty() || channels == Channels::kLast)
    fmt::print("{}\n", Pipeline(transforms, channels, schema).result_text());
}

}  // namespace

void inspect_hdf5(const World& world, const SideRequest& request) {
  const std::vector<Path>& files = request.files.paths;
  fmt::print("{}; the first is {}\n\n", counted(std::ssize(files), "HDF5 file"),
             printable(files.front()));
  print_datasets(files.front());
  try {
    print_use(world, request);
  } catch (const Error& error) {
    fmt::print("\n`stint train` would refuse it: {}\n", error.what());
  }
}

}  // namespace stint
