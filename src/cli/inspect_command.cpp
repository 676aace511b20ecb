#include <fmt/ranges.h>

#include <map>

#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/cli/table.hpp"
#include "stint/cli/train_flags.hpp"
#include "stint/data/discovery.hpp"
#include "stint/data/image_source.hpp"
#include "stint/data/stream_plan.hpp"
#include "stint/preempt/signals.hpp"
#include "stint/transform/pipeline.hpp"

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

/// Counts labels as they go by.
class ClassBalance {
 public:
  void add(Bytes labels) {
    for (const int64_t label : std::span(reinterpret_cast<const int64_t*>(labels.data()),
                                         labels.size() / sizeof(int64_t))) {
      ++counts_[label];
      ++total_;
      changes_ += std::exchange(last_, label) != label ? 1 : 0;
    }
  }

  void print(const Classes& classes, int64_t files) const {
    constexpr size_t kMostListed = 30;
    const bool sorted =
        counts_.size() > 1 && changes_ * 10 < total_ && changes_ < 4 * std::ssize(counts_) * files;
    fmt::print("\n{} of {} classes occur{}\n", counts_.size(), classes.count,
               sorted ? "; the rows are sorted by class" : "");
    std::vector<Row> rows{{"CLASS", "ROWS", "SHARE"}};
    for (const auto& [label, count] : counts_) {
      if (rows.size() > kMostListed) break;
      rows.push_back(
          {classes.names.empty() ? std::to_string(label)
                                 : fmt::format("{} {}", label, classes.names[label]),
           std::to_string(count),
           fmt::format("{:.1f}%", 100 * static_cast<double>(count) / static_cast<double>(total_))});
    }
    print_table(rows);
  }

 private:
  std::map<int64_t, int64_t> counts_;
  int64_t total_ = 0;
  int64_t changes_ = 0;
  int64_t last_ = -1;
};

void print_class_balance(const Column& labels, const Classes& classes) {
  ClassBalance balance;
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

std::string after_transforms(const DataConfig& data, const SourceInfo& stored, Channels channels) {
  const Pipeline pipeline(parse_transforms(data.transforms), channels, stored.input, stored.target);
  return fmt::format("The model would get {} and {}.", pipeline.input().text(),
                     pipeline.target().text());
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

void print_use(const Communicator& alone, const std::vector<Path>& shards,
               const TrainConfig& config) {
  const DataConfig& data = config.data;
  const TargetKind kind = target_kind_of(config.loss);
  const auto index = std::make_shared<const ShardIndex>(index_shards(
      alone, {shards, {data.input, data.target, data.sample_axis}, kind}, Json(), [] {}));
  const SourceInfo info = index->describe_rows(kind);
  Classes classes{std::ssize(index->class_names),
                  {index->class_names.begin(), index->class_names.end()}};
  for (const Shard& shard : index->shards) classes.count = std::max(classes.count, shard.classes);
  fmt::print("\n{}, with samples on the {} axis\ninputs:  {} as {}{}\ntargets: {} as {}\n",
             counted(info.rows, "row"), index->input.samples_last ? "last" : "first",
             printable(index->input_names()), info.inputs_text(),
             info.input.dtype == DType::kUInt8 ? ", divided by 255" : "",
             printable(index->target.name),
             kind == TargetKind::kClass ? "classes" : info.target.text());
  const Column inputs(index, Column::Side::kInput, info.input);
  const Column targets(index, Column::Side::kTarget, info.target, classes);
  if (kind == TargetKind::kClass) print_class_balance(targets, classes);
  print_reading(config, inputs, targets);
  const Channels channels =
      settle_channels(data.channels, info.input, parse_transforms(data.transforms));
  if (!data.transforms.empty() || channels == Channels::kLast)
    fmt::print("{}\n", after_transforms(data, info, channels));
}

/// Decodes images from all over the data, and returns their sizes.
std::set<Shape> print_sizes(const ImageSource& images) {
  constexpr int64_t kSampled = 200;
  constexpr size_t kMostListed = 5;
  std::map<Shape, int64_t> counts;
  int64_t tried = 0;
  for (int64_t row = 0; row < images.info().rows;
       row += divide_up(images.info().rows, kSampled), ++tried) {
    try {
      ++counts[images.open(row).input_shape];
    } catch (const BadImage& error) {
      fmt::print("Warning: {}.\n", printable(error.what()));
    }
  }
  std::vector<std::pair<Shape, int64_t>> sizes(counts.begin(), counts.end());
  std::ranges::stable_sort(sizes, std::greater(), &std::pair<Shape, int64_t>::second);
  fmt::print("\n{} among {}\n", counted(std::ssize(sizes), "size"),
             counted(tried, "sampled image"));
  std::vector<Row> rows{{"HEIGHT", "WIDTH", "IMAGES"}};
  for (const auto& [shape, count] : std::span(sizes).first(std::min(kMostListed, sizes.size())))
    rows.push_back({std::to_string(shape[0]), std::to_string(shape[1]), std::to_string(count)});
  print_table(rows);
  std::set<Shape> shapes{images.info().input.shape};
  for (const auto& [shape, count] : sizes) shapes.insert(shape);
  return shapes;
}

void print_images(const World& world, const DataFiles& files, const TrainConfig& config) {
  const DataConfig& data = config.data;
  const TargetKind kind = target_kind_of(config.loss);
  ImageIndex index = index_images(world.all(), files, {data.input, data.target}, {}, [] {});
  const auto stores = std::ssize(index.stores);
  fmt::print("{} in {}; the first is {}\n", counted(index.rows(), "image"),
             files.format == FileFormat::kImages
                 ? "a folder"
                 : counted(stores, files.format == FileFormat::kTar ? "TAR file" : "TBL file"),
             printable(index.name_of(0)));
  Targets targets = label_images(index, {data.labels, data.target}, {kind});
  if (kind == TargetKind::kClass) {
    ClassBalance balance;
    balance.add(targets.values);
    balance.print(targets.classes, stores);
  }
  const ImageSource images(world, std::move(index), std::move(targets), data.memory_budget, [] {});
  const std::set<Shape> sizes = print_sizes(images);
  fmt::print("\nEach epoch would be a full shuffle, decoded to RGB from {}.\n",
             images.memory_bytes() > 0 ? rounded_size_text(images.memory_bytes()) + " of memory"
                                       : "the disk");
  if (files.format == FileFormat::kImages && images.info().rows > 10'000)
    fmt::print("Warning: so many small files are slow on Lustre and NFS. Put them in a TAR.\n");
  std::set<std::string> results;
  for (const Shape& size : sizes) {
    SourceInfo stored = images.info();
    stored.input.shape = size;
    results.insert(after_transforms(data, stored, Channels::kLast));
  }
  fmt::print("{}\n", *results.begin());
  if (results.size() > 1)
    fmt::print(
        "Warning: other images come out in other sizes. End --transforms in a crop, or a resize to "
        "HxW.\n");
}

}  // namespace

std::string inspect_help() {
  return "Usage: stint inspect PATH [train flags]\n\n"
         "Shows the HDF5 datasets or the images in a file, folder, glob or brace range, and says "
         "how\n`stint train` would read them under these flags, such as --input, --target, --loss,"
         "\n--transforms and --memory-budget.\n";
}

int inspect_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.empty() || arguments[0].starts_with('-'))
    throw InputError("give a path: stint inspect PATH");
  Arguments flags = arguments;
  flags.insert(flags.begin(), "--data-path");
  const TrainConfig config = parse_flags(flags, {}).train.build();
  const DataFiles files = find_data_files({config.data.path});
  const SoloWorld solo;
  if (files.format != FileFormat::kHdf5) {
    print_images(solo.world, files, config);
    return 0;
  }
  fmt::print("{}; the first is {}\n\n", counted(std::ssize(files.paths), "HDF5 file"),
             printable(files.paths.front()));
  print_datasets(files.paths.front());
  try {
    print_use(solo.world.all(), files.paths, config);
  } catch (const Error& error) {
    fmt::print("\n`stint train` would refuse it: {}\n", error.what());
  }
  return 0;
}

}  // namespace stint
