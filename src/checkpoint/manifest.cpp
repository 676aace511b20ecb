#include "checkpoint/manifest.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stint {
namespace {

Position position_from(const Json& name) {
  const auto position = Position::parse(name.get<std::string>());
  if (!position) throw Error(fmt::format("{:.60} is no checkpoint's name", json_text(name)));
  return *position;
}

Manifest parse_fields(Json fields) {
  const int64_t format = count_from_json(fields.at("format_version"));
  if (format > kCheckpointFormat) {
    throw NewerFormatError(
        fmt::format("it has format {}, and this Stint reads up to format {}: use a newer Stint",
                    format, kCheckpointFormat));
  }
  const Json checksum = fields.at("checksum");
  fields.erase("checksum");
  if (checksum != checksum_of(bytes_of(json_text(fields)))) {
    throw Error("it does not match its own checksum");
  }
  Manifest manifest;
  manifest.position = position_from(fields.at("name"));
  if (!fields.at("best").is_null()) manifest.best = position_from(fields.at("best"));
  manifest.kept = fields.at("kept");
  for (const Json& file : fields.at("files")) manifest.files.push_back(FileRecord::from_json(file));
  return manifest;
}

/// A file that is there and cannot be opened, as for want of a right or a descriptor, is no damage.
std::unique_ptr<ReadableFile> open_part(FileSystem& files, const Path& directory,
                                        const std::string& name) {
  try {
    return files.open(directory / name);
  } catch (const Error& error) {
    rethrow_if_passing(error);
    FileKind kind = FileKind::kFile;
    failure_of([&] { kind = files.kind(directory / name); });
    if (kind == FileKind::kFile) throw RunDirectoryError(error.what());
    throw Error(name + " is missing");
  }
}

}  // namespace

Json FileRecord::to_json() const { return {{"name", name}, {"size", size}, {"xxh128", checksum}}; }

FileRecord FileRecord::from_json(const Json& fields) {
  FileRecord record{fields.at("name"), count_from_json(fields.at("size")), fields.at("xxh128")};
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789._-";
  if (record.name.empty() || record.name.starts_with('.') ||
      record.name.find_first_not_of(kAllowed) != std::string::npos) {
    throw Error(fmt::format("{:.60} is not a plain file name", json_text(record.name)));
  }
  return record;
}

void FileRecord::verify(FileSystem& files, const Path& directory) const {
  const auto file = open_part(files, directory, name);
  if (file->size() != size) {
    throw Error(fmt::format("{} has {} bytes instead of {}", name, file->size(), size));
  }
  if (checksum_of(*file) != checksum) throw Error(name + " does not match its checksum");
}

std::string Manifest::text() const {
  Json fields{{"format_version", kCheckpointFormat},
              {"name", position.name()},
              {"best", best ? Json(best->name()) : Json()},
              {"kept", kept},
              {"files", Json::array()}};
  for (const FileRecord& file : files) fields["files"].push_back(file.to_json());
  const std::string checksum = checksum_of(bytes_of(json_text(fields)));
  fields["checksum"] = checksum;
  return json_text(fields, 2) + "\n";
}

Manifest Manifest::parse(std::string_view text) {
  try {
    return parse_fields(parse_json(text));
  } catch (const NewerFormatError&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} is damaged: {}", kManifestFile, error.what()));
  }
}

Manifest Manifest::read(FileSystem& file_system, const Path& directory) {
  open_part(file_system, directory, kManifestFile);
  return parse(file_system.read_text(directory / kManifestFile, kMaxBytes));
}

}  // namespace stint
