#include <algorithm>
#include <array>

#include "stint/base/error.hpp"
#include "stint/base/text.hpp"
#include "stint/data/discovery.hpp"
#include "stint/data/hdf5_array.hpp"
#include "stint/formats/array_file.hpp"
#include "stint/formats/image.hpp"
#include "stint/formats/tar.hpp"
#include "stint/formats/tbl.hpp"
#include "stint/io/input_file.hpp"

namespace stint {

FileFormat format_of(const Path& file) {
  const std::string name = lower_case(file.filename().string());
  const auto ends_with = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
  };
  // There may be millions, so they are not opened.
  if (has_image_extension(name)) return FileFormat::kImages;

  const auto open = open_input(file);
  std::string start(std::min<int64_t>(512, open->size()), '\0');
  open->read(0, std::as_writable_bytes(std::span(start)));
  // A TAR comes first: an HDF5 file inside it would pass for one with a user block.
  if (has_tar_signature(start)) return FileFormat::kTar;
  if (has_hdf5_signature(*open)) return FileFormat::kHdf5;
  if (start.starts_with(kTblSignature) && start.size() > 3 && start[3] < '\t')
    return FileFormat::kTbl;

  const bool named_tar = ends_with({".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"});
  const bool named_hdf5 = ends_with({".h5", ".hdf5"});
  if (named_tar || named_hdf5 || ends_with({".tbl"})) {
    if (start.starts_with("version https://git-lfs"))
      throw InputError(file.string() + " is a Git LFS pointer: run `git lfs pull`");
    if (named_tar) return FileFormat::kTar;
    throw InputError(file.string() + (named_hdf5 ? " is not an HDF5 file" : " is not a TBL file"));
  }
  if (is_compressed_tar(file)) return FileFormat::kTar;
  return has_array_signature(start) || start.starts_with("\x1f\x8b") || ends_with({".npy", ".npz"})
             ? FileFormat::kArray
             : FileFormat::kOther;
}

uint64_t fingerprint_of(const Path& file) {
  constexpr int64_t kPieces = 8;
  const auto open = open_input(file);
  Checksum checksum;
  checksum.add(bytes_of(std::to_string(open->size())));
  std::vector<std::byte> piece(std::min<int64_t>(4096, open->size()));
  for (int64_t i = 0; i < kPieces; ++i) {
    open->read((open->size() - std::ssize(piece)) * i / (kPieces - 1), piece);
    checksum.add(piece);
  }
  return checksum.short_form();
}

}  // namespace stint
