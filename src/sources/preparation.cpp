#include "sources/preparation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sources/transform/transformed_source.hpp"

namespace stint {
namespace {

Channels channels_of(const Schema& stored, const std::string& asked,
                     const TransformList& transforms, const std::optional<Shape>& wanted) {
  if (stored.has_images) return Channels::kLast;
  const Shape& shape = stored.input().shape;
  // Without transforms the guess goes by the type, which must not part this side from the training
  // data.
  if (asked == "auto" && transforms.empty() && wanted && shape.size() == 3) {
    if (shape == *wanted) return Channels::kNone;
    if (Shape{shape[2], shape[0], shape[1]} == *wanted) return Channels::kLast;
  }
  return guess_channels(asked, stored.input(), transforms);
}

std::string note_on(const ScaledSide& side, Channels channels, const Pipeline& pipeline) {
  const char* axis = channels == Channels::kFirst ? "channels first" : "channels last";
  std::string note =
      fmt::format("{}: {}, {} -> {}{}", side.name, side.schema.input().text(),
                  channels == Channels::kNone ? "no channels" : axis,
                  side.transforms.empty() ? "" : transforms_text(side.transforms) + " -> ",
                  pipeline.schema().input().text());
  if (!std::ranges::any_of(side.transforms, &Transform::is_geometric)) return note;
  for (size_t i = 1; i < side.schema.fields.size(); ++i) {
    const Field& field = side.schema.fields[i];
    const std::string name =
        i + 1 < side.schema.fields.size() ? "'" + field.name + "'" : "the target";
    if (pipeline.follows(i)) {
      note += fmt::format("; {} is cropped, flipped and resized with it", name);
    } else if (element_count(field.spec.shape) > 1) {
      note += fmt::format("; {} {} has another size, so it is left as it is", name,
                          shape_text(field.spec.shape));
    }
  }
  return note;
}

void note_upgrades(const Pipeline& pipeline, std::vector<std::string>& upgrades) {
  if (pipeline.pads_targets())
    upgrades.emplace_back("the padding of its targets is left out of the loss");
  for (size_t i = 1; i < pipeline.schema().inputs().size(); ++i) {
    if (pipeline.follows(i))
      upgrades.push_back("'" + pipeline.schema().fields[i].name + "' moves with the first input");
  }
}

/// For all sides or none, since one model reads them.
void leave_norms_to_device(std::vector<Pipeline>& sides, std::vector<std::string>& notes) {
  const std::vector<kernels::ChannelNorm> norms = sides.front().last_norms();
  if (norms.empty() || sides.back().last_norms() != norms) return;
  for (Pipeline& side : sides) side.give_bytes();
  notes.emplace_back("samples go to the GPU as bytes, and are normalised there");
}

void check_sides_fit(const Schema& train, const Schema& validation, const DataConfig& config) {
  if (!std::ranges::equal(train.fields, validation.fields, {}, &Field::spec, &Field::spec)) {
    const bool has_transforms =
        !config.transforms.empty() || !config.val_transforms.empty() || train.has_images;
    throw InputError(fmt::format(
        "training rows have {} inputs and {} targets, but validation rows have {} and {}{}. The "
        "validation data is {}",
        train.inputs_text(), train.target().text(), validation.inputs_text(),
        validation.target().text(),
        has_transforms ? ". --transforms and --val-transforms must end in one size" : "",
        config.val_path.empty() ? config.path : config.val_path));
  }
  for (size_t i = 0; i < train.fields.size(); ++i) {
    if (train.fields[i].divisor == validation.fields[i].divisor) continue;
    throw InputError(
        fmt::format("the training data's '{}' would be divided by {}, and the validation data's by "
                    "{}: store both alike",
                    train.fields[i].name, train.fields[i].divisor, validation.fields[i].divisor));
  }
}

}  // namespace

TransformList transforms_for(const DataConfig& config, bool is_validation) {
  if (is_validation && !config.val_transforms.empty())
    return parse_transforms(config.val_transforms);
  const TransformList training = parse_transforms(config.transforms);
  return is_validation ? without_randomness(training) : training;
}

void prepare_samples(RunData& data, std::span<const ScaledSide> sides, bool for_gpu,
                     const std::optional<Shape>& trained_shape) {
  const DataConfig& config = data.resolved;
  // One list decides, as both sides must read the axes alike.
  const TransformList training = transforms_for(config, /*is_validation=*/false);
  const TransformList& deciding = training.empty() ? sides.back().transforms : training;
  const Field& first = sides.front().schema.fields.front();
  const Field& last = sides.back().schema.fields.front();
  bool needed = first.spec.shape == last.spec.shape &&
                (first.spec.dtype != last.spec.dtype || first.divisor != last.divisor);
  std::vector<Pipeline> pipelines;
  std::vector<std::string> notes;
  for (const ScaledSide& side : sides) {
    const Channels channels =
        channels_of(side.schema, config.channels, deciding,
                    pipelines.empty() ? trained_shape : pipelines.front().schema().input().shape);
    needed |= !side.transforms.empty() || channels == Channels::kLast;
    notes.push_back(
        note_on(side, channels, pipelines.emplace_back(side.transforms, channels, side.schema)));
  }
  if (needed) {
    data.notes.insert(data.notes.end(), notes.begin(), notes.end());
    note_upgrades(pipelines.front(), data.upgrades);
    if (for_gpu) leave_norms_to_device(pipelines, data.notes);
    data.train.source = std::make_shared<TransformedSource>(data.train.source, pipelines.front());
    if (data.validation.source)
      data.validation.source =
          std::make_shared<TransformedSource>(data.validation.source, pipelines.back());
  }
  data.train.varies_by_epoch = true;
  data.schema = needed ? pipelines.front().schema() : sides.front().schema;
  const Schema& validation = needed ? pipelines.back().schema() : sides.back().schema;
  const Shape& shape = validation.input().shape;
  if (trained_shape && shape.size() == 3 && shape != *trained_shape &&
      Shape{shape[1], shape[2], shape[0]} == *trained_shape) {
    throw InputError(
        fmt::format("the run's samples are {}, and these would be {}: store them alike, or train "
                    "with --channels last",
                    shape_text(*trained_shape), shape_text(shape)));
  }
  data.schema.may_lack_targets |= validation.may_lack_targets;
  check_sides_fit(data.schema, validation, config);
}

}  // namespace stint
