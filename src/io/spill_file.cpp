#include "io/spill_file.hpp"

#include <fmt/format.h>

#include <utility>

namespace stint {

Path SpillFile::part(size_t number) const { return fmt::format("{}-{}", path_.string(), number); }

void SpillFile::add(Bytes records) {
  FileSystem& files = posix_file_system();
  with_retries([&] {
    const bool extends = std::exchange(can_extend_, false);
    if (!extends) lengths_.push_back(0);
    const Path path = part(lengths_.size() - 1);
    const auto file = extends ? files.extend(path) : files.create(path);
    file->append(records);
    file->close();
  });
  can_extend_ = true;
  lengths_.back() += std::ssize(records);
  written_.add(records);
}

void SpillFile::take(size_t record_bytes, const std::function<void(std::string_view)>& visit) {
  const auto size = static_cast<int64_t>(record_bytes);
  const int64_t most = size * std::max<int64_t>(1, (1 << 20) / size);
  Checksum found;
  std::string piece;
  for (size_t number = 0; number < lengths_.size(); ++number) {
    const auto file = lengths_[number] > 0 ? posix_file_system().open(part(number)) : nullptr;
    for (int64_t done = 0; done < lengths_[number]; done += most) {
      piece.resize(std::min(most, lengths_[number] - done));
      file->read(done, std::as_writable_bytes(std::span(piece)));
      found.add(bytes_of(piece));
      for (size_t at = 0; at < piece.size(); at += record_bytes)
        visit(std::string_view(piece).substr(at, record_bytes));
    }
  }
  for (size_t number = 0; number < lengths_.size(); ++number)
    posix_file_system().remove(part(number));
  if (found.hex() != written_.hex())
    throw Error(fmt::format("storage has lost a part of {}: run the command again", path_.string()),
                ExitCode::kRunAgain);
}

}  // namespace stint
