#include "sources/images/image_reader.hpp"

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

ImageReader::ImageReader(const World& world, ImageIndex index, int64_t memory_budget,
                         const Poll& poll)
    : index_(std::move(index)), archives_(archives_to_keep_open()) {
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
}

void ImageReader::unpack(const World& world, const Poll& poll) {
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

std::span<std::byte> ImageReader::unpacked(const ImageStore& store) const {
  return memory_->span().subspan(unpacked_at_[&store - index_.stores.data()],
                                 store.listing.unpacked_bytes);
}

Image ImageReader::decode(int64_t row, Pixels pixels) const {
  const ImageStore& store = index_.store_of(row);
  ImagePlace place = store.listing.place(row - store.rows.begin);
  try {
    if (store.listing.unpacked_bytes > 0)
      return decode_stored_image(place, unpacked(store).subspan(place.offset, place.size), pixels);
    std::shared_ptr<const ReadableFile> file;
    if (index_.format == Container::kFolder) {
      file = open_input(index_.name_of(row));
      place.size = file->size();
    } else {
      file = archives_.get(&store, [&] { return open_input(store.path); });
    }
    if (place.size > kMostImageBytes) throw BadSample("its file is over 512 MiB");
    const Scratch<std::byte> stored(place.size);
    const std::exception_ptr failure = failure_of([&] { file->read(place.offset, stored.span()); });
    if (index_.format != Container::kFolder) watch_.check(store.path, store.fingerprint);
    if (failure) std::rethrow_exception(failure);
    return decode_stored_image(place, stored.span(), pixels);
  } catch (const BadSample& error) {
    throw BadSample(fmt::format("{} does not decode: {}", index_.name_of(row), error.what()));
  }
}

StoredField ImageReader::open(int64_t row) const {
  const auto image = std::make_shared<const Image>(decode(row, Pixels::kRgb));
  return {image->spec(), parts_of(image->spec().shape, image->bytes(), image), image->white()};
}

}  // namespace stint
