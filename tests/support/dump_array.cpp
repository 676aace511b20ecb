// Prints what Stint reads from a file, so that a test can compare it with h5py: one JSON object per
// array, and its values as doubles in a numbered file.
//   dump_array FILE FOLDER ROWS_PER_READ first|last

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {
namespace {

void dump(const std::vector<std::string>& words) {
  int number = 0;
  for (const ArrayInfo& listed : list_arrays(words.at(1))) {
    const Hdf5Array array(words[1], listed.name,
                          words.at(4) == "last" ? SampleAxis::kLast : SampleAxis::kFirst);
    const Path path = Path(words[2]) / std::to_string(number++);
    const auto file = posix_file_system().create(path);
    std::vector<std::string> texts;
    const int64_t step = std::stoll(words[3]);
    for (int64_t row = 0; row < array.info().rows(); row += step) {
      const Range rows{row, std::min(row + step, array.info().rows())};
      if (listed.is_text) {
        for (const std::string& text : array.read_text(rows)) texts.push_back(text);
      } else {
        const std::vector<double> values = array.read_doubles(rows);
        file->append(std::as_bytes(std::span(values)));
      }
    }
    fmt::print("{}\n", json_text({{"name", listed.name},
                                  {"shape", listed.shape},
                                  {"file", path.string()},
                                  {"texts", texts}}));
  }
}

}  // namespace
}  // namespace stint

int main(int argc, char** argv) {
  try {
    stint::dump({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 2;
  }
}
