#include "sources/images/image_index.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/json.hpp"
#include "base/keyed_random.hpp"
#include "base/phase.hpp"
#include "io/file_system.hpp"
#include "sources/images/tbl.hpp"

namespace stint {
namespace {

/// Each rank receives all listings in one message.
constexpr int64_t kMostListingBytes = (int64_t{2} << 30U) - (1 << 20);

/// A copy of the archive has another time, and is listed again: the fingerprint alone would miss
/// new labels.
Listing list_tar_once(const ImageStore& store, const MemberNames& names, const Path& cache_folder,
                      const Poll& poll) {
  if (cache_folder.empty()) return list_tar(store.path, names, poll);
  FileSystem& files = posix_file_system();
  const Path kept =
      cache_folder / checksum_of(bytes_of(fmt::format("2 {} {} {} {} {}", store.digest, store.name,
                                                      names.has_pairs, names.image, names.label)));
  const std::string stamp =
      fmt::format("{}\n", stamp_of(store.path).value_or(FileStamp()).nanoseconds);
  std::optional<Listing> listing;
  // The cache only saves time, so no failure of it matters.
  failure_of([&] {
    const std::string text = files.read_text(kept, kMostListingBytes);
    if (text.starts_with(stamp))
      listing = Listing::decode(std::string_view(text).substr(stamp.size()));
  });
  if (listing) return std::move(*listing);
  Listing fresh = list_tar(store.path, names, poll);
  failure_of([&] {
    files.make_directory(cache_folder);
    files.create(kept)->append(bytes_of(stamp + fresh.encode()));
  });
  return fresh;
}

void list_folder(ImageStore& store, const FolderRequest& request, const Poll& poll) {
  constexpr int64_t kSampled = 16;
  store.listing = list_image_files(store.path, request, poll);
  const int64_t count = store.listing.size();
  for (int64_t i = 0; i < count; i += divide_up(count, kSampled)) {
    // One that cannot be read is reported when its turn comes.
    refusal_of([&] {
      store.digest = random_at(store.digest, fingerprint_of(store.path / store.listing.name(i)));
    });
  }
}

Path common_folder(const std::vector<Path>& paths) {
  if (paths.size() == 1 && is_folder(paths.front())) return paths.front();
  const std::string& first = paths.front().native();
  return first.substr(0, first.size() - relative_names(paths).front().size());
}

std::string as_text(const Json& value) {
  std::string text;
  Json::to_cbor(value, text);
  return text;
}

/// `own` is a list of a store's number, its digest, its encoded listing, its fingerprint and its
/// overlap.
void share_listings(const Communicator& ranks, const Json& own, ImageIndex& index) {
  std::vector<uint64_t> sizes(ranks.size());
  const std::string text = as_text(own);
  sizes[ranks.rank()] = text.size();
  ranks.merge_bits(sizes);
  if (std::cmp_greater(std::reduce(sizes.begin(), sizes.end()), kMostListingBytes)) {
    throw AgreedError("the list of the images takes over 2 GiB: `stint pack` them in parts",
                      ExitCode::kBadInput);
  }
  const std::string all = ranks.join(text);
  size_t done = 0;
  for (const uint64_t size : sizes) {
    for (const Json& item : Json::from_cbor(std::string_view(all).substr(done, size))) {
      ImageStore& store = index.stores[item[0].get<size_t>()];
      const Json::binary_t& bytes = item[2].get_binary();
      store.digest = item[1];
      store.listing = Listing::decode({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      store.fingerprint = item[3];
      store.listing.overlap = item[4];
      store.listing.overlaps_whole = item[5];
    }
    done += size;
  }
}

}  // namespace

const ImageStore& ImageIndex::store_of(int64_t row) const {
  return *std::ranges::upper_bound(stores, row, {},
                                   [](const ImageStore& store) { return store.rows.end; });
}

std::string_view ImageIndex::own_name(int64_t row) const {
  const ImageStore& store = store_of(row);
  return store.listing.name(row - store.rows.begin);
}

size_t ImageIndex::common_folder_length() const {
  std::string_view common = own_name(0);
  for (int64_t row = 1; row < rows(); ++row)
    common = common.substr(0, std::ranges::mismatch(common, own_name(row)).in1 - common.begin());
  return common.rfind('/') + 1;
}

std::string ImageIndex::name_of(int64_t row) const {
  const ImageStore& store = store_of(row);
  const std::string_view name = own_name(row);
  return format == Container::kFolder ? (store.path / name).string()
                                      : fmt::format("{}: {}", store.path.string(), name);
}

void ImageIndex::keep_first(int64_t rows) {
  std::erase_if(stores, [&](const ImageStore& store) { return store.rows.begin >= rows; });
  stores.back().rows.end = std::min(stores.back().rows.end, rows);
}

ImageIndex index_images(const Communicator& ranks, const DataFiles& files, const MemberNames& names,
                        const std::vector<Path>& left_out, const SideRequest& request) {
  const Container format = container_of(files);
  const std::vector<Path>& paths = files.paths;
  ImageIndex index{format, {}};
  if (format == Container::kFolder) {
    index.stores.push_back({common_folder(paths), "the folder"});
  } else {
    const std::vector<std::string> relative = relative_names(paths);
    for (size_t i = 0; i < relative.size(); ++i) index.stores.push_back({paths[i], relative[i]});
  }
  const Poll step = [&] {
    note_progress();
    request.poll();
  };
  Json own = Json::array();
  ranks.agree_patiently([&] {
    for (size_t i = ranks.rank(); i < index.stores.size(); i += ranks.size()) {
      ImageStore store = index.stores[i];
      if (format == Container::kFolder) {
        list_folder(store, {paths, left_out, names.label.empty() && !names.has_pairs}, step);
      } else {
        store.digest = fingerprint_of(store.path);
        store.listing = format == Container::kTar
                            ? list_tar_once(store, names, request.run.index_folder, step)
                            : list_tbl(*open_input(store.path), store.path, step);
      }
      const std::string text = store.listing.encode();
      Checksum checksum;
      checksum.add(bytes_of(text));
      own.push_back({i, store.digest ^ checksum.short_form(),
                     Json::binary(std::vector<uint8_t>(text.begin(), text.end())), store.digest,
                     store.listing.overlap, store.listing.overlaps_whole});
    }
  });
  share_listings(ranks, own, index);
  int64_t rows = 0;
  for (ImageStore& store : index.stores) {
    store.rows = {rows, rows + store.listing.size()};
    rows = store.rows.end;
    if (!store.rows.empty()) continue;
    throw AgreedError(format == Container::kFolder
                          ? fmt::format("no HDF5 files or archives in {}, and no images below it",
                                        store.path.string())
                          : store.path.string() + " holds no images",
                      ExitCode::kBadInput);
  }
  return index;
}

}  // namespace stint
