#include "sources/images/image_source.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "io/file_system.hpp"
#include "sources/images/tbl.hpp"

namespace stint {
namespace {

size_t archives_to_keep_open() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 8, 1, 1024);
}

}  // namespace

ImageSource::ImageSource(const World& world, ImageIndex index, Targets targets,
                         int64_t memory_budget, const Poll& poll)
    : LabelledSource(index.rows(), {"image", {}}, std::move(targets)),
      index_(std::move(index)),
      archives_(archives_to_keep_open()) {
  for (const ImageStore& store : index_.stores) {
    unpacked_at_.push_back(unpacked_at_.back() + store.listing.unpacked_bytes);
    if (unpacked_at_.back() <= memory_budget) continue;
    throw AgreedError(
        fmt::format(
            "{} is compressed, so it can only be shuffled in memory, and with it the images "
            "take over {}. Decompress the TARs, as with gunzip, or raise --memory-budget",
            store.path.string(), rounded_size_text(memory_budget)),
        ExitCode::kBadInput);
  }
  if (memory_bytes() > 0) unpack(world, poll);
  schema_.has_images = true;
  world.all().agree([&] { schema_.input() = {DType::kUInt8, first_shape()}; });
}

void ImageSource::unpack(const World& world, const Poll& poll) {
  memory_ = std::make_unique<NodeMemory>(world.node(), memory_bytes());
  const size_t own = memory_->shared() ? world.node().rank() : 0;
  const size_t sharers = memory_->shared() ? world.node().size() : 1;
  world.all().agree_patiently([&] {
    memory_->check();
    for (size_t i = own; i < index_.stores.size(); i += sharers) {
      unpack_tar(index_.stores[i].path, unpacked(index_.stores[i]), [&] {
        note_progress();
        poll();
      });
    }
  });
}

std::span<std::byte> ImageSource::unpacked(const ImageStore& store) const {
  return memory_->span().subspan(unpacked_at_[&store - index_.stores.data()],
                                 store.listing.unpacked_bytes);
}

/// Bad images are the run's to count, so they are passed over here.
Shape ImageSource::first_shape() const {
  constexpr int64_t kMostTries = 1000;
  for (int64_t row = 0;; ++row) {
    try {
      const Image image = decode(row);
      return {image.height(), image.width(), 3};
    } catch (const BadSample& error) {
      if (row + 1 < std::min(kMostTries, index_.rows())) continue;
      throw InputError(fmt::format("{}. Nor does any image before it", error.what()));
    }
  }
}

Image ImageSource::decode(int64_t row) const {
  const ImageStore& store = index_.store_of(row);
  ImagePlace place = store.listing.place(row - store.rows.begin);
  try {
    if (store.listing.unpacked_bytes > 0)
      return decode_stored_image(place, unpacked(store).subspan(place.offset, place.size));
    std::shared_ptr<const ReadableFile> file;
    if (index_.format == Container::kFolder) {
      file = open_input(name_of(row));
      place.size = file->size();
    } else {
      file = archives_.get(&store, [&] { return open_input(store.path); });
    }
    if (place.size > kMostImageBytes) throw BadSample("its file is over 512 MiB");
    const Scratch<std::byte> stored(place.size);
    file->read(place.offset, stored.span());
    return decode_stored_image(place, stored.span());
  } catch (const BadSample& error) {
    throw BadSample(fmt::format("{} does not decode: {}", name_of(row), error.what()));
  }
}

StoredSample ImageSource::open(int64_t row) const {
  const auto image = std::make_shared<const Image>(decode(row));
  const Shape shape{image->height(), image->width(), 3};
  return {shape, parts_of(shape, std::as_bytes(image->pixels()), image),
          parts_of(targets().row.shape, targets().of(row))};
}

void ImageSource::read(int64_t row, FieldBuffers into) const {
  const StoredSample sample = open(row);
  if (sample.input_shape != schema_.input().shape)
    throw InputError(name_of(row) + " has another size than the first image");
  sample.input(Box::whole(sample.input_shape), into.front());
  std::ranges::copy(targets().of(row), into.back().begin());
}

}  // namespace stint
