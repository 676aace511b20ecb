#include <fmt/format.h>

#include "sources/images/image_index.hpp"
#include "sources/images/image_source.hpp"
#include "sources/images/tbl.hpp"

namespace stint {
namespace {

DataSide index_image_files(const World& world, const SideRequest& request) {
  auto [index, targets] = find_images(world, request);
  if (request.run.kind == TargetKind::kAsStored && targets.row.dtype == DType::kUInt8 &&
      targets.row.shape.size() > 1) {
    // A mask follows its image as labels do.
    std::vector<int64_t> wide(targets.values.size());
    std::ranges::transform(targets.values, wide.begin(), std::to_integer<int64_t>);
    const Bytes bytes = std::as_bytes(std::span(wide));
    targets = {{DType::kInt64, targets.row.shape}, {bytes.begin(), bytes.end()}, {}};
  }
  const auto images = std::make_shared<ImageSource>(world, std::move(index), std::move(targets),
                                                    request.memory_budget, request.poll);
  DataSide side{.rows = images->size(),
                .schema = images->schema(),
                .source = images,
                .identity = {{"rows", "images"}, {"shards", Json::array()}},
                .memory_bytes = images->memory_bytes()};
  const int64_t block_rows = std::min<int64_t>(256, divide_up(side.rows, 100));
  for (const ImageStore& store : images->index().stores) {
    side.file_starts.insert(store.rows.begin);
    for (int64_t row = store.rows.begin; row < store.rows.end; row += block_rows)
      side.blocks.add({row, std::min(row + block_rows, store.rows.end)});
    Checksum labels;
    labels.add({images->targets().of(store.rows.begin).data(),
                static_cast<size_t>(store.rows.size() * side.schema.target().bytes())});
    side.identity["shards"].push_back(
        {{"name", store.name},
         {"rows", store.rows.size()},
         {"digest", fmt::format("{:016x}", store.digest ^ labels.short_form())}});
  }
  return side;
}

bool is_tar(const Path& file, std::string_view start) {
  // That saves opening every HDF5 shard again.
  return has_tar_signature(start) || (!start.starts_with("\x89HDF") && is_compressed_tar(file));
}

bool is_tbl(const Path& /*file*/, std::string_view start) {
  return start.starts_with(kTblSignature) && start.size() > 3 && start[3] < '\t';
}

}  // namespace

LabelledImages find_images(const World& world, const SideRequest& request) {
  const Format& format = *request.files.format;
  const Container archive = format.has_signature == is_tar ? Container::kTar : Container::kTbl;
  LabelledImages found{
      index_images(world.all(), format.walks_folders ? Container::kFolder : archive,
                   request.files.paths, {request.input, request.target}, request.run.index_folder,
                   request.poll),
      {}};
  const int64_t rows = request.rows_to_use(found.index.rows());
  world.all().agree([&] {
    found.targets =
        label_images(found.index, {request.labels, request.target, request.is_validation},
                     {request.run.kind, request.class_limit()});
  });
  found.index.keep_first(rows);
  return found;
}

std::vector<Format> images_formats() {
  std::vector<std::string> loose(kImageExtensions.begin(), kImageExtensions.end());
  for (std::string& extension : loose) extension.insert(0, ".");
  std::vector<Format> formats{
      {.name = "a TAR",
       .extensions = {".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"},
       .index = index_image_files,
       .has_signature = is_tar,
       .may_lack_signature = true},
      {.name = "a TBL file",
       .extensions = {".tbl"},
       .index = index_image_files,
       .has_signature = is_tbl},
      {.name = "an image", .extensions = loose, .index = index_image_files, .walks_folders = true}};
  for (Format& format : formats) format.inspect = inspect_images;
  return formats;
}

}  // namespace stint
