#include <fmt/ranges.h>

#include <map>

#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/cli/table.hpp"
#include "stint/cli/train_flags.hpp"
#include "stint/data/discovery.hpp"
#include "stint/data/stream_plan.hpp"
#include "stint/preempt/signals.hpp"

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
  constexpr size_t kMostListed = 30;
  std::map<int64_t, int64_t> counts;
  int64_t changes = 0;
  int64_t last = -1;
  for (const Shard& shard : labels.index().shards) {
    for (const Range piece :
         reading_pieces(shard.rows.size(), labels.chunk_rows(shard), labels.row_bytes())) {
      std::vector<int64_t> values(piece.size());
      labels.read(shard, piece, std::as_writable_bytes(std::span(values)));
      for (const int64_t label : values) {
        ++counts[label];
        changes += std::exchange(last, label) != label ? 1 : 0;
      }
    }
  }
  const int64_t total = labels.index().rows();
  const bool sorted = counts.size() > 1 && changes * 10 < total &&
                      changes < 4 * std::ssize(counts) * std::ssize(labels.index().shards);
  fmt::print("\n{} of {} classes occur{}\n", counts.size(), classes.count,
             sorted ? "; the rows are sorted by class" : "");
  std::vector<Row> rows{{"CLASS", "ROWS", "SHARE"}};
  for (const auto& [label, count] : counts) {
    if (rows.size() > kMostListed) break;
    rows.push_back(
        {classes.names.empty() ? std::to_string(label)
                               : fmt::format("{} {}", label, classes.names[label]),
         std::to_string(count),
         fmt::format("{:.1f}%", 100 * static_cast<double>(count) / static_cast<double>(total))});
  }
  print_table(rows);
}

void print_reading(const TrainConfig& config, const Column& inputs, const Column& targets) {
  const StreamPlan plan{config.data.memory_budget, config.lanes(),
                        inputs.row_bytes() + targets.row_bytes()};
  const int64_t bytes = inputs.index().rows() * plan.row_bytes;
  const Blocks blocks = blocks_of(inputs, targets);
  const bool streams = bytes > plan.budget;
  fmt::print("\nIts {} would be {} (--memory-budget {}).\n", rounded_size_text(bytes),
             streams ? fmt::format("streamed in {}, with {}", counted(blocks.count(), "block"),
                                   counted(plan.lanes, "lane"))
                     : "held in memory, once per node",
             size_text(plan.budget));
  if (const auto warning = streams ? plan.warning(blocks) : std::nullopt)
    fmt::print("Warning: {}.\n", *warning);
  const ArrayInfo& info = inputs.index().input;
  if (!info.chunk.empty() &&
      element_count(info.chunk) < info.chunk_rows() * element_count(info.row_shape()) / 2) {
    fmt::print(
        "Warning: chunks cut across rows, so one sample takes {} rows and several chunks to read, "
        "which is slow "
        "to stream. `stint pack` writes chunks of whole rows.\n",
        info.chunk_rows());
  }
}

void print_use(const Communicator& alone, const TrainConfig& config) {
  const DataConfig& data = config.data;
  const TargetKind kind = target_kind_of(config.loss);
  const auto index = std::make_shared<const ShardIndex>(index_shards(
      alone, {data.path, {data.input, data.target, data.sample_axis}, kind}, Json(), [] {}));
  const SourceInfo info = index->describe_rows(kind);
  Classes classes{std::ssize(index->class_names),
                  {index->class_names.begin(), index->class_names.end()}};
  for (const Shard& shard : index->shards) classes.count = std::max(classes.count, shard.classes);
  fmt::print("\n{}, with samples on the {} axis\ninputs:  {} as {}{}\ntargets: {} as {}\n",
             counted(info.rows, "row"), index->input.samples_last ? "last" : "first",
             printable(index->input.name), info.input.text(),
             info.input.dtype == DType::kUInt8 ? ", divided by 255" : "",
             printable(index->target.name),
             kind == TargetKind::kClass ? "classes" : info.target.text());
  const Column inputs(index, Column::Side::kInput, info.input);
  const Column targets(index, Column::Side::kTarget, info.target, classes);
  if (kind == TargetKind::kClass) print_class_balance(targets, classes);
  print_reading(config, inputs, targets);
}

}  // namespace

std::string inspect_help() {
  return "Usage: stint inspect PATH [train flags]\n\n"
         "Lists the datasets of an HDF5 file, folder, glob or brace range, and says how `stint "
         "train`\n"
         "would read them under these flags, such as --input, --target, --loss and "
         "--memory-budget.\n";
}

int inspect_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.empty() || arguments[0].starts_with('-'))
    throw InputError("give a path: stint inspect PATH");
  Arguments flags = arguments;
  flags.insert(flags.begin(), "--data-path");
  const TrainConfig config = parse_flags(flags, {}).train.build();
  const std::vector<Path> shards = find_shards(config.data.path);
  fmt::print("{}; the first is {}\n\n", counted(std::ssize(shards), "HDF5 file"),
             printable(shards.front()));
  print_datasets(shards.front());
  const SoloWorld solo;
  try {
    print_use(solo.world.all(), config);
  } catch (const AgreedError& error) {
    fmt::print("\n`stint train` would refuse it: {}\n", error.what());
  }
  return 0;
}

}  // namespace stint
