#include "io/file_system.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {

Path FileSystem::follow_link(Path path) {
  if (!path.has_filename()) path = path.parent_path();
  const auto target = read_link(path);
  return target ? path.parent_path() / *target : path;
}

std::string FileSystem::read_text(const Path& path, int64_t limit) {
  const auto file = open(path);
  if (file->size() > limit) {
    throw Error(fmt::format("{} holds {}, over the limit of {}", path.string(),
                            rounded_size_text(file->size()), rounded_size_text(limit)));
  }
  std::string text(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string FileSystem::read_note(const Path& path) {
  try {
    return read_text(path, 4096);
  } catch (const Error& error) {
    rethrow_if_passing(error);
    return "";
  }
}

void FileSystem::write(const Path& path, const std::function<void(WritableFile&)>& fill) {
  with_retries([&] {
    const auto file = create(path);
    fill(*file);
    file->finish();
  });
}

void FileSystem::write_text(const Path& path, std::string_view text) {
  write(path, [&](WritableFile& file) { file.append(bytes_of(text)); });
}

void FileSystem::make_directories(const Path& path) {
  if (exists(path)) return;
  const Path parent = path.has_parent_path() ? path.parent_path() : ".";
  make_directories(parent);
  make_directory(path);
  sync_directory(parent);
}

void FileSystem::remove_tree(const Path& path) {
  if (kind(path) == FileKind::kDirectory) {
    for (const std::string& name : list(path)) remove_tree(path / name);
  }
  remove(path);
}

std::string checksum_of(const ReadableFile& file) {
  Checksum checksum;
  for_each_piece(file, [&](Bytes piece) { checksum.add(piece); });
  return checksum.hex();
}

}  // namespace stint
