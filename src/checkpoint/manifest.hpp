#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "checkpoint/position.hpp"
#include "io/file_system.hpp"
#include "stint/base/error.hpp"

namespace stint {

inline constexpr int64_t kCheckpointFormat = 1;
inline constexpr const char* kManifestFile = "manifest.json";

/// A checkpoint that a later Stint wrote. It is not damaged, so nothing falls back past it.
class NewerFormatError : public RunDirectoryError {
 public:
  using RunDirectoryError::RunDirectoryError;
};

struct FileRecord {
  std::string name;
  int64_t size = 0;
  std::string checksum;

  Json to_json() const;
  /// Refuses a name that is anything but a plain file name.
  static FileRecord from_json(const Json& fields);
  /// Throws Error unless `directory` holds exactly this file. Only the code kFailure means damage.
  void verify(FileSystem& files, const Path& directory) const;
};

/// What a checkpoint holds, and what pruning must know about it.
struct Manifest {
  static constexpr int64_t kMaxBytes = int64_t{16} << 20U;

  Position position;
  /// The best checkpoint when this one was taken, which may be this one.
  std::optional<Position> best;
  /// Never pruned.
  bool kept = false;
  std::vector<FileRecord> files;

  /// JSON, which ends with a checksum of the rest.
  std::string text() const;
  /// Throws NewerFormatError, or Error if the text is damaged.
  static Manifest parse(std::string_view text);
  static Manifest read(FileSystem& file_system, const Path& directory);
};

}  // namespace stint
