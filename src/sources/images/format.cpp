#include <fmt/format.h>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "sources/images/image_index.hpp"
#include "sources/images/image_labels.hpp"
#include "sources/images/image_source.hpp"
#include "sources/images/tbl.hpp"

namespace stint {
namespace {

/// Adds a store, and those of the side's rows that it holds. `labels` is a hash of their targets.
void add_store(DataSide& side, const ImageStore& store, const std::string& name, Range rows,
               uint64_t labels) {
  const int64_t block_rows = std::min<int64_t>(256, divide_up(side.rows, 100));
  if (!rows.empty()) side.file_starts.insert(rows.begin);
  for (int64_t row = rows.begin; row < rows.end; row += block_rows)
    side.blocks.add({row, std::min(row + block_rows, rows.end)});
  const auto hex = [](uint64_t number) { return fmt::format("{:016x}", number); };
  side.identity["shards"].push_back({{"name", name},
                                     {"rows", rows.size()},
                                     {"digest", hex(store.digest ^ labels)},
                                     {"fingerprint", hex(store.fingerprint)}});
}

DataSide side_with(std::shared_ptr<Source> source, int64_t memory_bytes) {
  return {.rows = source->size(),
          .schema = source->schema(),
          .source = std::move(source),
          .identity = {{"rows", "images"}, {"shards", Json::array()}},
          .memory_bytes = memory_bytes};
}

DataSide labelled_side(const World& world, const SideRequest& request, ImageIndex index) {
  Targets targets;
  std::vector<std::string> notes;
  world.all().agree([&] { targets = label_images(index, request, notes); });
  // All images count for the classes, also those past --num-samples.
  index.keep_first(request.rows_to_use(index.rows()));
  const auto reader = std::make_shared<const ImageReader>(world, std::move(index),
                                                          request.memory_budget, request.poll);
  std::shared_ptr<ImageSource> images;
  world.all().agree([&] { images = std::make_shared<ImageSource>(reader, std::move(targets)); });
  DataSide side = side_with(images, reader->memory_bytes());
  side.notes = std::move(notes);
  for (const ImageStore& store : reader->index().stores) {
    const Bytes own{images->targets().of(store.rows.begin).data(),
                    static_cast<size_t>(store.rows.size() * side.schema.target().bytes())};
    Checksum labels;
    labels.add(own);
    add_store(side, store, store.name, store.rows, labels.short_form());
    Checksum as_floats;
    add_as_floats(as_floats, side.schema.target().dtype, own);
    Json& shard = side.identity["shards"].back();
    shard["input_digest"] = Json(shard["fingerprint"]);
    shard["target_digest"] = as_floats.hex();
  }
  return side;
}

/// Collective. Goes through all masks, unless the last launch has.
LabelSummary summarise_masks(const Communicator& ranks, const PairSource& masks,
                             const SideRequest& request, const Json& identity) {
  const Json& earlier = request.earlier;
  if (earlier.contains("classes") && earlier["shards"] == identity["shards"] &&
      earlier["ignored"] == identity["ignored"])
    return {earlier["classes"].at(0), earlier["classes"].at(1)};
  LabelSummary own;
  ranks.agree_patiently([&] {
    for (int64_t row = ranks.rank(); row < masks.size(); row += ranks.size(), note_progress()) {
      request.poll();
      try {
        const StoredField mask = masks.open_target(row);
        std::vector<int64_t> labels(element_count(mask.spec.shape));
        mask.read(Box::whole(mask.spec.shape), std::as_writable_bytes(std::span(labels)));
        own.add(labels, identity["ignored"]);
      } catch (const BadSample&) {
        continue;  // The run counts it when its turn comes.
      }
    }
  });
  LabelSummary all;
  for (const std::string& count :
       split(ranks.join(fmt::format("{},{},", own.classes, own.next_classes)), ','))
    all.add(parse_integer(count).value_or(0) - 1);
  return {all.classes, all.next_classes};
}

DataSide paired_side(const World& world, const SideRequest& request, ImageIndex index,
                     std::optional<ImageIndex> other, ImagePairs pairs) {
  pairs.rows.resize(request.rows_to_use(std::ssize(pairs.rows)));
  const auto inputs = std::make_shared<const ImageReader>(world, std::move(index),
                                                          request.memory_budget, request.poll);
  const auto targets = other ? std::make_shared<const ImageReader>(
                                   world, std::move(*other),
                                   request.memory_budget - inputs->memory_bytes(), request.poll)
                             : inputs;
  std::shared_ptr<PairSource> source;
  world.all().agree(
      [&] { source = std::make_shared<PairSource>(inputs, targets, std::move(pairs), request); });
  DataSide side = side_with(source, inputs->memory_bytes() + (other ? targets->memory_bytes() : 0));
  const ImagePairs& found = source->pairs();
  const auto place_of = [&](int64_t row) {
    return std::ranges::lower_bound(found.rows, std::pair(row, int64_t{-1})) - found.rows.begin();
  };
  for (const ImageStore& store : inputs->index().stores)
    add_store(side, store, store.name, {place_of(store.rows.begin), place_of(store.rows.end)}, 0);
  for (size_t i = 0; other && i < targets->index().stores.size(); ++i)
    add_store(side, targets->index().stores[i],
              "of the targets, " + targets->index().stores[i].name, {}, 0);
  if (!other) side.names = {found.input, found.target};
  side.notes.push_back(other ? "images, whose targets are the pictures of --target-path"
                             : fmt::format("the pictures '{}', whose targets are the pictures '{}'",
                                           found.input, found.target));
  side.identity["ignored"] = request.run.ignore_label.value_or(kDefaultIgnoredLabel);
  if (request.run.kind != TargetKind::kClass) return side;
  // Each mask is checked as it is read, so only counting the classes needs them all.
  const auto given = request.run.config.num_classes;
  const LabelSummary labels = side.labels[0] =
      given ? LabelSummary{*given} : summarise_masks(world.all(), *source, request, side.identity);
  side.schema.classes = labels.classes;
  if (!given) side.identity["classes"] = {labels.classes, labels.next_classes};
  return side;
}

MemberNames member_names(const SideRequest& request) {
  if (!request.target_files.paths.empty()) return {"", "", true};
  if (request.labels.empty() && names_pairs(request.input, request.target))
    return {"", "", !request.run.config.names_are_hints};
  return {request.input, request.target};
}

DataSide index_image_files(const World& world, const SideRequest& request) {
  const Communicator& ranks = world.all();
  std::vector<Path> left_out = request.left_out;
  left_out.insert(left_out.end(), request.target_files.paths.begin(),
                  request.target_files.paths.end());
  ImageIndex index = index_images(ranks, request.files, member_names(request), left_out, request);
  const int64_t overlap =
      request.target_files.paths.empty() ? index.stores.front().listing.overlap : 0;
  const bool is_all_overlap = index.stores.front().listing.overlaps_whole;
  std::optional<ImageIndex> other;
  if (!request.target_files.paths.empty()) {
    if (request.target_files.format->index != index_image_files)
      throw AgreedError(
          "--target-path must name pictures, as the inputs are. Give an array of labels as "
          "--labels",
          ExitCode::kBadInput);
    other = index_images(ranks, request.target_files, {"", "", true}, {}, request);
  }
  std::optional<ImagePairs> pairs;
  // A run that took such folders for classes keeps to that.
  const bool had_classes = request.earlier.is_object() && !request.earlier.contains("ignored") &&
                           request.target.empty() && !request.run.validates_all;
  ranks.agree([&] {
    if (other || !had_classes)
      pairs = other ? pair_across(index, *other, request) : pair_within(index, request);
  });
  DataSide side =
      pairs ? paired_side(world, request, std::move(index), std::move(other), std::move(*pairs))
            : labelled_side(world, request, std::move(index));
  side.is_all_left_out = is_all_overlap;
  if (overlap > 0 && !is_all_overlap)
    side.notes.push_back(fmt::format("{} among them {} validation data, and left out",
                                     counted(overlap, "image"), overlap == 1 ? "is" : "are"));
  if (side.schema.input().dtype != DType::kUInt8)
    side.upgrades.emplace_back("its images keep all of their 16 bits");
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

Container container_of(const DataFiles& files) {
  if (files.format->walks_folders) return Container::kFolder;
  return files.format->has_signature == is_tar ? Container::kTar : Container::kTbl;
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
