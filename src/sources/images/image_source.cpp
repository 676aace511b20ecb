#include "sources/images/image_source.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace stint {
namespace {

/// What `open` gives for the first row that decodes. Bad images are the run's to count.
template <typename Open>
auto first_that_decodes(int64_t rows, Open open) {
  constexpr int64_t kMostTries = 1000;
  for (int64_t row = 0;; ++row) {
    try {
      return open(row);
    } catch (const BadSample& error) {
      if (row + 1 < std::min(kMostTries, rows)) continue;
      throw InputError(fmt::format("{}. Nor does any image before it", error.what()));
    }
  }
}

Field field_like(std::string name, const StoredField& first) {
  return {std::move(name), first.spec, false, first.white};
}

void read_whole(const Source& source, int64_t row, FieldBuffers into) {
  const StoredSample sample = source.open(row);
  for (size_t i = 0; i < sample.size(); ++i) {
    if (sample[i].spec != source.schema().fields[i].spec)
      throw InputError(source.name_of(row) + " has another size or depth than the first image");
    sample[i].read(Box::whole(sample[i].spec.shape), into[i]);
  }
}

bool is_grey(const Image& image) {
  for (int64_t at = 0; image.channels() == 3 && at < 3 * image.height() * image.width(); at += 3) {
    if (image.value(at) != image.value(at + 1) || image.value(at) != image.value(at + 2))
      return false;
  }
  return true;
}

template <typename T>
StoredField as_planes(const Image& image, TensorSpec spec) {
  const int64_t pixels = image.height() * image.width();
  const auto planes = std::make_shared<std::vector<T>>(element_count(spec.shape));
  for (int64_t i = 0; i < std::ssize(*planes); ++i) {
    const int64_t channel = std::min(i / pixels, image.channels() - 1);
    (*planes)[i] = static_cast<T>(image.value((i % pixels * image.channels()) + channel));
  }
  ReadPart read = parts_of(spec.shape, std::as_bytes(std::span(*planes)), planes);
  return {std::move(spec), std::move(read), image.white() > 1 ? image.white() : 0};
}

}  // namespace

ImageSource::ImageSource(std::shared_ptr<const ImageReader> reader, Targets targets)
    : LabelledSource(
          reader->index().rows(),
          field_like("image", first_that_decodes(reader->index().rows(),
                                                 [&](int64_t row) { return reader->open(row); })),
          std::move(targets)),
      reader_(std::move(reader)) {
  schema_.has_images = true;
}

StoredSample ImageSource::open(int64_t row) const {
  return {reader_->open(row), {targets().row, parts_of(targets().row.shape, targets().of(row))}};
}

void ImageSource::read(int64_t row, FieldBuffers into) const { read_whole(*this, row, into); }

PairSource::PairSource(std::shared_ptr<const ImageReader> inputs,
                       std::shared_ptr<const ImageReader> targets, ImagePairs pairs,
                       const SideRequest& request)
    : Source(std::ssize(pairs.rows), {}),
      inputs_(std::move(inputs)),
      targets_(std::move(targets)),
      pairs_(std::move(pairs)),
      kind_(request.run.kind),
      rule_(request.targets().labels) {
  const StoredSample first = first_that_decodes(size_, [&](int64_t row) {
    if (kind_ == TargetKind::kNone) return open(row);
    const Image target = targets_->decode(pairs_.rows[row].second, Pixels::kAsStored);
    const bool is_mask =
        kind_ == TargetKind::kClass || (request.run.has_unit_targets && is_grey(target));
    channels_ = is_mask ? 1 : target.channels();
    white_ = target.white();
    return open(row);
  });
  schema_.fields = {field_like(pairs_.input.empty() ? "image" : pairs_.input, first.front()),
                    field_like(pairs_.target.empty() ? "target" : pairs_.target, first.back())};
  schema_.has_images = true;
}

StoredField PairSource::open_target(int64_t row) const {
  static constexpr std::array<std::byte, 1> kBlank{};
  if (kind_ == TargetKind::kNone) return {{DType::kUInt8, {}}, parts_of({}, kBlank)};
  const Image image = targets_->decode(pairs_.rows[row].second, Pixels::kAsStored);
  const auto name = [&] { return targets_->index().name_of(pairs_.rows[row].second); };
  if (channels_ == 1 && !is_grey(image))
    throw InputError(name() +
                     " has colours, where one number for each pixel is needed. Save masks in grey "
                     "or with a palette");
  const Shape grid{image.height(), image.width()};
  const Shape planes{channels_, image.height(), image.width()};
  if (kind_ == TargetKind::kClass) {
    if (image.is_lossy)
      throw InputError(name() +
                       " is compressed with loss, which changes its labels. Save masks as PNG");
    for (int64_t i = 0; i < element_count(image.spec().shape); ++i) {
      if (!rule_.allows(image.value(i))) rule_.refuse(name(), image.value(i));
    }
    return as_planes<int64_t>(image, {DType::kInt64, grid});
  }
  if (image.white() != white_)
    throw InputError(name() + " has another depth than the first target");
  if (kind_ == TargetKind::kReal || white_ == 1)
    return as_planes<float>(image, {DType::kFloat32, planes});
  const Shape& shape = channels_ == 1 ? grid : planes;
  return kind_ == TargetKind::kAsStored && white_ == 255
             ? as_planes<uint8_t>(image, {DType::kUInt8, shape})
             : as_planes<int64_t>(image, {DType::kInt64, shape});
}

StoredSample PairSource::open(int64_t row) const {
  return {inputs_->open(pairs_.rows[row].first), open_target(row)};
}

void PairSource::read(int64_t row, FieldBuffers into) const { read_whole(*this, row, into); }

}  // namespace stint
