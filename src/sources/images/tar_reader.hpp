#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "sources/images/decompressor.hpp"

namespace stint {

struct TarMember {
  std::string name;
  /// Of its bytes, in the TAR once that is decompressed.
  int64_t offset = 0;
  int64_t size = 0;
  /// For a hard link, the member that has its bytes.
  std::string same_as;
  /// False for symbolic links, sparse files and devices.
  bool is_plain = true;
};

/// Goes through a TAR's files once. Failures throw InputError, naming the TAR.
class TarReader {
 public:
  explicit TarReader(const Path& path);

  bool is_compressed() const { return decompressor_ != nullptr; }
  /// Nothing at the end. Folders are passed over.
  std::optional<TarMember> next();
  /// Fills `into` from the current member.
  void read(std::span<std::byte> into);

  [[noreturn]] void fail(const std::string& problem) const;

 private:
  [[noreturn]] void fail_in_library() const;

  Path path_;
  std::unique_ptr<Decompressor> decompressor_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  /// Of the last member, with its padding.
  int64_t end_ = 0;
};

}  // namespace stint
