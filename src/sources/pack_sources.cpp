#include <fmt/format.h>

#include <cmath>

#include "base/log.hpp"
#include "base/text.hpp"
#include "sources/common/targets.hpp"
#include "sources/discovery.hpp"
#include "sources/pack.hpp"
#include "sources/transform/transformed_source.hpp"

namespace stint {
namespace {

PackSource from_arrays(std::vector<std::string> paths, const SideRequest& request) {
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
  const int64_t rows = request.rows_to_use(inputs->rows());
  const auto named = std::make_shared<const Targets>(
      targets->is_text() ? targets_from_file(*targets, {TargetKind::kAsStored})
                         : Targets{targets->row(), {}, {}});
  const TensorSpec input = inputs->row();
  const auto read = [=](const TakeRows& take) {
    for (const Range piece : reading_pieces(rows, 1, input.bytes() + named->row.bytes())) {
      std::vector<std::byte> input_rows(piece.size() * input.bytes());
      std::vector<std::byte> target_rows(piece.size() * named->row.bytes());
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

PackSource from_side(const DataSide& side, const TransformList& transforms,
                     int64_t max_bad_images) {
  if (side.schema.inputs().size() > 1) throw InputError("pack takes one input");
  std::shared_ptr<const Source> source = side.source;
  if (side.schema.has_images) {
    Pipeline pipeline(transforms, Channels::kLast, side.schema);
    if (!pipeline.last_norms().empty()) pipeline.give_bytes();
    source = std::make_shared<TransformedSource>(source, std::move(pipeline));
  }
  const auto read = [=, rows = side.rows](const TakeRows& take) {
    for (int64_t row = 0, bad = 0; row < rows; ++row) {
      try {
        const WholeSample sample(*source, row);
        take(row, sample.fields.front(), sample.fields.back());
      } catch (const BadSample& error) {
        if (++bad > max_bad_images)
          throw InputError(fmt::format("{}. Raise --max-bad-images to leave it out", error.what()));
        log::warn("{}. It is left out", error.what());
      }
    }
  };
  const Schema& schema = source->schema();
  return {side.rows,
          schema.input(),
          schema.target(),
          side.class_names,
          read,
          schema.may_lack_targets && schema.target().dtype == DType::kFloat32};
}

}  // namespace

PackSource open_for_packing(const World& world, const PackRequest& request, const Poll& poll) {
  const Path first = request.sources.front();
  const bool arrays = is_plain_file(first) && is_array_file(first);
  const DataRequest run{request.data, TargetKind::kAsStored};
  SideRequest side = SideRequest::of(run, arrays ? DataFiles() : find_data_files(request.sources));
  side.path = first;
  side.poll = poll;
  if (!request.data.target_path.empty())
    side.target_files = find_data_files({request.data.target_path});
  if (DataFiles rest = without_files(world.all(), side.files, side.target_files.paths);
      !rest.paths.empty())
    side.files = std::move(rest);
  const auto refuse_transforms = [&] {
    if (!request.data.transforms.empty())
      throw InputError("pack has --transforms for images only: give them to `stint train`");
  };
  const Format* format = side.files.format;
  if (arrays || format->pack != nullptr) {
    refuse_transforms();
    return arrays ? from_arrays(request.sources, side) : format->pack(world, side);
  }
  const TransformList transforms = transforms_for_packing(request.data.transforms);
  const DataSide indexed = index_side(world, side);
  if (!indexed.schema.has_images) refuse_transforms();
  return from_side(indexed, transforms, request.max_bad_images);
}

}  // namespace stint
