#include "sources/run_data.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "sources/transform/transformed_source.hpp"

namespace stint {
namespace {

Channels channels_of(const Source& source, const std::string& asked,
                     const TransformList& transforms) {
  if (source.schema().has_images) return Channels::kLast;
  return guess_channels(asked, source.schema().input(), transforms);
}

std::string note_on(const char* side, const Schema& stored, Channels channels,
                    const TransformList& transforms, const TransformedSource& result) {
  const char* axis = channels == Channels::kFirst ? "channels first" : "channels last";
  std::string note = fmt::format("{}: {}, {} -> {}{}", side, stored.input().text(),
                                 channels == Channels::kNone ? "no channels" : axis,
                                 transforms.empty() ? "" : transforms_text(transforms) + " -> ",
                                 result.schema().input().text());
  if (!std::ranges::any_of(transforms, &Transform::is_geometric)) return note;
  if (result.target_follows()) return note + "; the target is cropped, flipped and resized with it";
  if (element_count(stored.target().shape) == 1) return note;
  return note + fmt::format("; the target {} has another size, so it is left as it is",
                            shape_text(stored.target().shape));
}

/// For all sides or none, since one model reads them.
void leave_norms_to_device(const std::vector<std::shared_ptr<TransformedSource>>& sides,
                           std::vector<std::string>& notes) {
  const std::vector<kernels::ChannelNorm> norms = sides.front()->last_norms();
  if (norms.empty() || sides.back()->last_norms() != norms) return;
  for (const auto& side : sides) side->leave_norms_to_device();
  notes.emplace_back("samples go to the GPU as bytes, and are normalised there");
}

}  // namespace

void prepare_samples(RunData& data, bool for_gpu) {
  const DataConfig& config = data.resolved;
  struct Side {
    const char* name;
    Dataset* dataset;
    TransformList transforms;
    Channels channels = Channels::kNone;
    bool divides = false;
  };
  const TransformList training = parse_transforms(config.transforms);
  std::vector<Side> sides{{"training", &data.train, training}};
  if (data.validation.source) {
    sides.push_back({"validation", &data.validation,
                     config.val_transforms.empty() ? without_randomness(training)
                                                   : parse_transforms(config.val_transforms)});
  }
  bool needed = false;
  for (Side& side : sides) {
    // One list decides, as both sides must read the axes alike.
    side.channels = channels_of(*side.dataset->source, config.channels,
                                training.empty() ? sides.back().transforms : training);
    side.divides = divides_by_255(side.dataset->source->schema().input().dtype, side.transforms);
    needed |= !side.transforms.empty() || side.channels == Channels::kLast;
  }
  data.byte_inputs = sides.front().divides;
  // Without transforms the two types differ, which is refused below.
  if (needed && sides.front().divides != sides.back().divides) {
    log::warn(
        "only the {} inputs are divided by 255, which is done to bytes whose transforms have no "
        "scale",
        data.byte_inputs ? sides.front().name : sides.back().name);
  }
  std::vector<std::shared_ptr<TransformedSource>> results;
  for (const Side& side : std::span(sides).first(needed ? sides.size() : 0)) {
    std::shared_ptr<const Source>& source = side.dataset->source;
    const auto result = std::make_shared<TransformedSource>(source, side.transforms, side.channels);
    data.notes.push_back(
        note_on(side.name, source->schema(), side.channels, side.transforms, *result));
    source = results.emplace_back(result);
  }
  if (for_gpu && needed) leave_norms_to_device(results, data.notes);
  data.train.varies_by_epoch = true;

  const Schema& train = data.train.source->schema();
  const Schema& validation = sides.back().dataset->source->schema();
  data.schema.fields = train.fields;
  data.schema.device_norms = train.device_norms;
  if (std::ranges::equal(train.fields, validation.fields, {}, &Field::spec, &Field::spec)) return;
  throw InputError(fmt::format(
      "training rows have {} inputs and {} targets, but validation rows have {} and {}{}. The "
      "validation data is {}",
      train.inputs_text(), train.target().text(), validation.inputs_text(),
      validation.target().text(),
      needed ? ". --transforms and --val-transforms must end in one size" : "",
      config.val_path.empty() ? config.path : config.val_path));
}

}  // namespace stint
