#include "base/text.hpp"
#include "sources/common/class_balance.hpp"
#include "sources/images/image_index.hpp"
#include "sources/images/image_source.hpp"
#include "sources/transform/pipeline.hpp"

namespace stint {
namespace {

/// Decodes images from all over the data, and returns their sizes.
std::set<Shape> print_sizes(const Source& images) {
  constexpr int64_t kSampled = 200;
  constexpr size_t kMostListed = 5;
  std::map<Shape, int64_t> counts;
  int64_t tried = 0;
  for (int64_t row = 0; row < images.size(); row += divide_up(images.size(), kSampled), ++tried) {
    try {
      ++counts[images.open(row).front().spec.shape];
    } catch (const BadSample& error) {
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
  std::set<Shape> shapes{images.schema().input().shape};
  for (const auto& [shape, count] : sizes) shapes.insert(shape);
  return shapes;
}

}  // namespace

void inspect_images(const World& world, const SideRequest& request) {
  const DataConfig& data = request.run.config;
  const DataSide side = index_side(world, request);
  const Source& images = *side.source;
  const Container format = container_of(request.files);
  const auto stores = std::ssize(side.file_starts);
  fmt::print("{} in {}; the first is {}\n", counted(side.rows, "image"),
             format == Container::kFolder
                 ? "a folder"
                 : counted(stores, format == Container::kTar ? "TAR file" : "TBL file"),
             printable(images.name_of(0)));
  for (const std::string& note : side.notes) fmt::print("It reads {}.\n", printable(note));
  const auto* labelled = dynamic_cast<const LabelledSource*>(&images);
  if (labelled != nullptr && request.run.kind == TargetKind::kClass) {
    ClassBalance balance(request.run.ignore_label.value_or(kDefaultIgnoredLabel));
    balance.add(labelled->targets().values);
    balance.print(labelled->targets().classes, stores);
  }
  const std::set<Shape> sizes = print_sizes(images);
  fmt::print(
      "\nEach epoch would be a full shuffle, decoded to RGB from {}.\n",
      side.memory_bytes > 0 ? rounded_size_text(side.memory_bytes) + " of memory" : "the disk");
  if (format == Container::kFolder && images.size() > 10'000)
    fmt::print("Warning: so many small files are slow on Lustre and NFS. Put them in a TAR.\n");
  std::set<std::string> results;
  for (const Shape& size : sizes) {
    Schema schema = images.schema();
    Shape& target = schema.target().shape;
    // A mask has its own image's size.
    if (dense_channels(target, spatial_shape(schema.input().shape, Channels::kLast),
                       Channels::kFirst) &&
        labelled == nullptr)
      std::copy_n(size.begin(), 2, target.end() - 2);
    schema.input().shape = size;
    const Pipeline pipeline(parse_transforms(data.transforms), Channels::kLast, schema);
    results.insert(pipeline.result_text());
  }
  fmt::print("{}\n", *results.begin());
  if (results.size() > 1)
    fmt::print(
        "Warning: other images come out in other sizes. End --transforms in a crop, or a resize to "
        "HxW.\n");
}

}  // namespace stint
