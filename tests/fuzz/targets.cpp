// One libFuzzer entry point for each parser that Stint has of its own. FUZZ_PARSER chooses it. A
// parser may refuse its input by an exception, but must not crash, hang or allocate without bound.

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <map>

#include "base/environment.hpp"
#include "checkpoint/manifest.hpp"
#include "io/memory_file.hpp"
#include "io/safetensors.hpp"
#include "sources/common/array_file.hpp"
#include "sources/images/tbl.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

std::unique_ptr<MemoryFile> file_of(std::string_view text) {
  const Bytes bytes = bytes_of(text);
  return std::make_unique<MemoryFile>(std::vector(bytes.begin(), bytes.end()));
}

void fuzz_tbl(std::string_view text) {
  const Listing listing = Listing::decode(list_tbl(*file_of(text), "file", [] {}).encode());
  for (int64_t i = 0; i < listing.size(); ++i) {
    // Pixels are not ours to parse, and would take all the time.
    ImagePlace place = listing.place(i);
    if (place.raw_height == 0) place.raw_height = place.raw_width = 1;
    failure_of(
        [&] { decode_stored_image(place, bytes_of(text).subspan(place.offset, place.size)); });
  }
}

void fuzz_array(std::string_view text) {
  const ArrayFile file(file_of(text), "file");
  const Range rows{file.rows() / 3, file.rows()};
  if (file.is_text()) {
    file.read_text(rows);
    return;
  }
  std::vector<std::byte> values(rows.size() * file.row().bytes());
  file.read(rows, file.row().dtype, values);
  file.read_doubles(rows);
}

void fuzz_safetensors(std::string_view text) {
  MemoryFileSystem files;
  files.write_text("/file", text);
  const SafetensorsReader reader(files, "/file");
  for (const auto& [name, entry] : reader.entries()) {
    failure_of([&] {
      std::vector<float> values(std::min<int64_t>(element_count(entry.shape), 1 << 16));
      reader.read_floats(name, element_count(entry.shape) - std::ssize(values), values);
    });
  }
}

void fuzz_manifest(std::string_view text) {
  failure_of([&] { Manifest::parse(text); });
  // No mutation would get past the checksum, so it is put right.
  Json fields = parse_json(text);
  fields.erase("checksum");
  fields["checksum"] = checksum_of(bytes_of(json_text(fields)));
  const Manifest manifest = Manifest::parse(json_text(fields));
  for (const FileRecord& file : manifest.files) {
    if (file.name.find('/') != std::string::npos || file.name == "..") std::abort();
  }
  if (failure_of([&] { Manifest::parse(manifest.text()); })) std::abort();
}

}  // namespace
}  // namespace stint

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace stint;
  static const auto parse = std::map<std::string, void (*)(std::string_view)>{
      {"tbl", fuzz_tbl},
      {"npy", fuzz_array},
      {"idx", fuzz_array},
      {"safetensors", fuzz_safetensors},
      {"manifest",
       fuzz_manifest}}.at(environment("FUZZ_PARSER").value_or(""));
  failure_of([&] { parse({data, size}); });
  return 0;
}
