#pragma once

#include <string>
#include <vector>

#include "sources/common/format.hpp"
#include "sources/common/targets.hpp"
#include "sources/images/tar.hpp"

namespace stint {

/// One archive, or the folder that holds all loose images.
struct ImageStore {
  Path path;
  /// Stays the same when the data moves.
  std::string name;
  Listing listing = {};
  /// Its place among the images of all stores.
  Range rows = {};
  /// A hash of its images' names and sizes, and of a few pieces of its bytes.
  uint64_t digest = 0;
  /// Of those pieces alone.
  uint64_t fingerprint = 0;
};

enum class Container { kFolder, kTar, kTbl };

struct ImageIndex {
  Container format = Container::kFolder;
  std::vector<ImageStore> stores;

  int64_t rows() const { return stores.back().rows.end; }
  const ImageStore& store_of(int64_t row) const;
  /// Within its store.
  std::string_view own_name(int64_t row) const;
  /// The length of the deepest folder that holds every image, in those names.
  size_t common_folder_length() const;
  /// For messages.
  std::string name_of(int64_t row) const;
  void keep_first(int64_t rows);
};

/// Collective. Lists the images, with the archives spread over the ranks. Going through a TAR is
/// slow, so its listing is kept in the request's index folder, unless that is empty.
ImageIndex index_images(const Communicator& ranks, const DataFiles& files, const MemberNames& names,
                        const std::vector<Path>& left_out, const SideRequest& request);

/// For files of one of this folder's formats.
Container container_of(const DataFiles& files);

}  // namespace stint
