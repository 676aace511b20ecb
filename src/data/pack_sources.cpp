#include "stint/data/pack_sources.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/data/column.hpp"
#include "stint/data/image_source.hpp"
#include "stint/data/transformed_source.hpp"

namespace stint {
namespace {

using Buffer = std::vector<std::byte>;

int64_t rows_to_take(const PackRequest& request, int64_t rows) {
  if (rows == 0) throw InputError(request.sources.front() + " has no rows");
  if (request.first_rows <= rows) return request.first_rows.value_or(rows);
  throw InputError(fmt::format("--num-samples is {}, but the data has {}",
                               request.first_rows.value_or(0), counted(rows, "row")));
}

PackSource from_hdf5(const World& world, const DataFiles& files, const PackRequest& request,
                     const Poll& poll) {
  if (!request.labels.empty())
    throw InputError("--labels is not for HDF5: name the dataset of labels with --target");
  const auto index = std::make_shared<ShardIndex>(
      index_shards(world.all(), {files.paths, request.names, TargetKind::kAsStored}, Json(), poll));
  index->keep_first(rows_to_take(request, index->rows()));
  const TensorSpec input{index->input.dtype, index->input.row_shape()};
  const TensorSpec target{index->target.dtype, index->target.row_shape()};
  const std::vector<std::string> names(index->class_names.begin(), index->class_names.end());
  const auto read = [=](const TakeRows& take) {
    const Column inputs(index, Column::Side::kInput, input);
    const Column targets(index, Column::Side::kTarget, target, {std::ssize(names), names});
    for (const Shard& shard : index->shards) {
      for (const Range piece : reading_pieces(shard.rows.size(), shard.input_chunk_rows,
                                              input.bytes() + target.bytes())) {
        Buffer input_rows(piece.size() * input.bytes());
        Buffer target_rows(piece.size() * target.bytes());
        inputs.read(shard, piece, input_rows);
        targets.read(shard, piece, target_rows);
        take(shard.rows.begin + piece.begin, input_rows, target_rows);
      }
    }
  };
  return {index->rows(), input, target, names, read};
}

PackSource from_arrays(const PackRequest& request) {
  std::vector<std::string> paths = request.sources;
  if (!request.labels.empty()) paths.push_back(request.labels);
  if (paths.size() != 2) {
    throw InputError(
        "give two NPY or IDX files, the inputs and then the targets: stint pack x.npy y.npy -o "
        "DIR");
  }
  const auto inputs = std::make_shared<const ArrayFile>(paths[0]);
  const auto targets = std::make_shared<const ArrayFile>(paths[1]);
  if (inputs->is_text() || (inputs->row().shape.empty() && !targets->row().shape.empty()))
    throw InputError(paths[0] + " looks like labels: give the inputs first");
  if (inputs->rows() != targets->rows()) {
    throw InputError(fmt::format("{} has {}, but {} has {}", paths[0],
                                 counted(inputs->rows(), "row"), paths[1], targets->rows()));
  }
  const int64_t rows = rows_to_take(request, inputs->rows());
  const auto named = std::make_shared<const Targets>(
      targets->is_text() ? targets_from_file(*targets, {TargetKind::kAsStored})
                         : Targets{targets->row(), {}, {}});
  const TensorSpec input = inputs->row();
  const auto read = [=](const TakeRows& take) {
    for (const Range piece : reading_pieces(rows, 1, input.bytes() + named->row.bytes())) {
      Buffer input_rows(piece.size() * input.bytes());
      Buffer target_rows(piece.size() * named->row.bytes());
      inputs->read(piece, input.dtype, input_rows);
      if (targets->is_text()) {
        std::copy_n(named->of(piece.begin).data(), target_rows.size(), target_rows.begin());
      } else {
        targets->read(piece, named->row.dtype, target_rows);
      }
      take(piece.begin, input_rows, target_rows);
    }
  };
  return {rows, input, named->row, named->classes.names, read};
}

/// Stored images stay bytes, and are the same in every epoch.
TransformList transforms_for_packing(const std::string& text) {
  TransformList list = parse_transforms(text);
  for (const Transform& transform : list) {
    using Kind = Transform::Kind;
    if (transform.kind == Kind::kResize || transform.kind == Kind::kCenterCrop ||
        transform.kind == Kind::kGrayscale) {
      continue;
    }
    throw InputError(
        fmt::format("pack takes resize, center-crop and grayscale: give {} to `stint train`",
                    transform.text()));
  }
  return list;
}

PackSource from_images(const World& world, const DataFiles& files, const PackRequest& request,
                       const Poll& poll) {
  const TransformList transforms = transforms_for_packing(request.transforms);
  ImageIndex index =
      index_images(world.all(), files, {request.names.input, request.names.target}, {}, poll);
  Targets labels =
      label_images(index, {request.labels, request.names.target}, {TargetKind::kAsStored});
  if (labels.row.dtype == DType::kUInt8 && labels.row.shape.size() > 1) {
    // A mask follows its image as labels do.
    std::vector<int64_t> wide(labels.values.size());
    std::ranges::transform(labels.values, wide.begin(), std::to_integer<int64_t>);
    const Bytes bytes = std::as_bytes(std::span(wide));
    labels = {{DType::kInt64, labels.row.shape}, {bytes.begin(), bytes.end()}, {}};
  }
  index.keep_first(rows_to_take(request, index.rows()));
  const auto images = std::make_shared<const ImageSource>(
      world, std::move(index), std::move(labels), request.memory_budget, poll);
  const auto source =
      std::make_shared<const TransformedSource>(images, transforms, Channels::kLast);
  const SourceInfo info = source->info();
  const auto read = [=, allowed = request.max_bad_images](const TakeRows& take) {
    std::vector<float> values(element_count(info.input.shape));
    Buffer pixels(values.size());
    Buffer target(info.target.bytes());
    for (int64_t row = 0, bad = 0; row < info.rows; ++row) {
      try {
        source->read(row, std::as_writable_bytes(std::span(values)), target);
      } catch (const BadImage& error) {
        if (++bad > allowed)
          throw InputError(fmt::format("{}. Raise --max-bad-images to leave it out", error.what()));
        log::warn("{}. It is left out", error.what());
        continue;
      }
      std::ranges::transform(values, pixels.begin(), [](float value) {
        return static_cast<std::byte>(std::lrint(std::clamp(value, 0.0F, 1.0F) * 255));
      });
      take(row, pixels, target);
    }
  };
  return {info.rows,
          {DType::kUInt8, info.input.shape},
          info.target,
          images->targets().classes.names,
          read};
}

}  // namespace

PackSource open_for_packing(const World& world, const PackRequest& request, const Poll& poll) {
  const Path first = request.sources.front();
  const bool arrays =
      std::filesystem::is_regular_file(first) && format_of(first) == FileFormat::kArray;
  const DataFiles files =
      arrays ? DataFiles{FileFormat::kArray, {}} : find_data_files(request.sources);
  if (!arrays && files.format != FileFormat::kHdf5) return from_images(world, files, request, poll);
  if (!request.transforms.empty())
    throw InputError("pack has --transforms for images only: give them to `stint train`");
  return arrays ? from_arrays(request) : from_hdf5(world, files, request, poll);
}

}  // namespace stint
