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
};

enum class Container { kFolder, kTar, kTbl };

struct ImageIndex {
  Container format = Container::kFolder;
  std::vector<ImageStore> stores;

  int64_t rows() const { return stores.back().rows.end; }
  const ImageStore& store_of(int64_t row) const;
  /// For messages.
  std::string name_of(int64_t row) const;
  void keep_first(int64_t rows);
};

/// Collective. Lists the images, with the archives spread over the ranks. Going through a TAR is
/// slow, so its listing is kept in `cache_folder`, unless that is empty.
ImageIndex index_images(const Communicator& ranks, Container format, const std::vector<Path>& paths,
                        const MemberNames& names, const Path& cache_folder, const Poll& poll);

/// Values of `--target` that say which level of folders names the classes.
inline constexpr std::string_view kTopFolder = "top-folder";
inline constexpr std::string_view kParentFolder = "parent-folder";

struct ImageLabels {
  Path file;
  std::string target;
  /// Whether images that all lie in one folder are of its class.
  bool may_be_one_class = false;
};

/// The labels in the file if there is one, else those in the archives, else the folders' names.
/// Throws InputError if an image has none.
Targets label_images(const ImageIndex& index, const ImageLabels& labels,
                     const TargetRequest& request);

struct LabelledImages {
  ImageIndex index;
  Targets targets;
};

/// Collective. The index is cut to `--num-samples`, but all images count for the classes.
LabelledImages find_images(const World& world, const SideRequest& request);

/// See `Format`.
void inspect_images(const World& world, const SideRequest& request);

}  // namespace stint
