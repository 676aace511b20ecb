#include "data_side.hpp"

#include <fmt/format.h>

#include "stint/base/text.hpp"
#include "stint/data/program_sources.hpp"
#include "stint/data/synthetic_source.hpp"

namespace stint {
namespace {

void check_first_rows(const SideRequest& request, int64_t rows) {
  if (request.first_rows <= rows) return;
  throw AgreedError(fmt::format("--num-samples is {}, but {} has {}",
                                request.first_rows.value_or(0), request.path, counted(rows, "row")),
                    ExitCode::kBadInput);
}

DataSide hdf5_side(const World& world, const SideRequest& request, const IndexRequest& shards,
                   const Json& earlier, const Poll& poll) {
  if (!request.labels.empty()) {
    throw AgreedError(fmt::format("{} is for images, and {} is HDF5: name its labels with --target",
                                  request.labels, request.path),
                      ExitCode::kBadInput);
  }
  ShardIndex index = index_shards(world.all(), shards, earlier, poll);
  check_first_rows(request, index.rows());
  DataSide side{.name = request.name,
                .info = index.describe_rows(shards.kind),
                .class_names = {index.class_names.begin(), index.class_names.end()}};
  for (const Shard& shard : index.shards) {
    side.info.classes = std::max(side.info.classes, shard.classes);
    side.file_starts.insert(shard.rows.begin);
  }
  if (request.first_rows) index.keep_first(side.info.rows = *request.first_rows);
  side.identity = index.to_json();
  side.identity["rows"] = side.info.inputs_text();
  side.index = std::make_shared<ShardIndex>(std::move(index));
  return side;
}

DataSide image_side(const char* name, const std::shared_ptr<ImageSource>& images) {
  DataSide side{.name = name,
                .images = images,
                .info = images->info(),
                .class_names = images->targets().classes.names,
                .source = images};
  side.identity = {{"rows", "images"}, {"shards", Json::array()}};
  const int64_t block_rows = std::min<int64_t>(256, divide_up(side.info.rows, 100));
  for (const ImageStore& store : images->index().stores) {
    side.file_starts.insert(store.rows.begin);
    for (int64_t row = store.rows.begin; row < store.rows.end; row += block_rows)
      side.blocks.add({row, std::min(row + block_rows, store.rows.end)});
    Checksum labels;
    labels.add({images->targets().of(store.rows.begin).data(),
                static_cast<size_t>(store.rows.size() * side.info.target.bytes())});
    side.identity["shards"].push_back(
        {{"name", store.name},
         {"rows", store.rows.size()},
         {"digest", fmt::format("{:016x}", store.digest ^ labels.short_form())}});
  }
  return side;
}

/// It is recognised by its length and a few of its samples.
DataSide program_side(const SideRequest& request, const DataRequest& run) {
  constexpr int64_t kSampled = 8;
  const size_t colon = request.path.find(':');
  const auto source = (*program_sources().find(request.path.substr(0, colon)))(
      {request.path.substr(colon + 1), run.kind, run.config.num_classes});
  DataSide side{.name = request.name, .info = source->info(), .source = source};
  check_first_rows(request, side.info.rows);
  side.info.rows = request.first_rows.value_or(side.info.rows);
  std::vector<std::byte> inputs(side.info.input_bytes());
  std::vector<std::byte> target(side.info.target.bytes());
  Checksum digest;
  for (int64_t i = 0; i < kSampled; ++i) {
    source->read((side.info.rows - 1) / (kSampled - 1) * i, inputs, target);
    digest.add(inputs);
    digest.add(target);
  }
  side.identity = {
      {"rows", side.info.inputs_text()},
      {"shards", {{{"name", request.path}, {"rows", side.info.rows}, {"digest", digest.hex()}}}}};
  return side;
}

}  // namespace

DataSide synthetic_side(const char* name, int64_t rows, int stream, const DataRequest& run) {
  constexpr int64_t kClasses = 10;
  const auto source =
      make_synthetic_source(rows, run.config.num_classes.value_or(kClasses), run.kind, stream);
  DataSide side{.name = name, .info = source->info(), .source = source};
  side.identity = {{"rows", "synthetic"},
                   {"shards", {{{"name", kSyntheticPath}, {"rows", rows}, {"digest", ""}}}}};
  return side;
}

DataSide index_side(const World& world, const SideRequest& request, const DataRequest& run,
                    const Json& earlier, const Poll& poll) {
  if (names_program_source(request.path)) {
    DataSide side;
    world.all().agree_patiently([&] { side = program_side(request, run); });
    if (const std::string own = json_text(side.identity);
        world.all().any(world.all().broadcast(own) != own))
      throw AgreedError(request.path + " gives other samples on other ranks", ExitCode::kBadInput);
    return side;
  }
  const DataFiles files = find_data_files(world.all(), {request.path});
  const int64_t class_limit = run.config.num_classes.value_or(kMostClasses);
  if (files.format == FileFormat::kHdf5) {
    return hdf5_side(world, request, {files.paths, request.names, run.kind, class_limit}, earlier,
                     poll);
  }
  ImageIndex index = index_images(world.all(), files, {request.names.input, request.names.target},
                                  run.index_folder, poll);
  check_first_rows(request, index.rows());
  Targets targets;
  world.all().agree([&] {
    targets = label_images(index, {request.labels, request.names.target, request.is_validation},
                           {run.kind, class_limit});
  });
  if (request.first_rows) index.keep_first(*request.first_rows);
  return image_side(request.name,
                    std::make_shared<ImageSource>(world, std::move(index), std::move(targets),
                                                  request.memory_budget, poll));
}

}  // namespace stint
