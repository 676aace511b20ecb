#include "io/safetensors.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>

#include "stint/base/error.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

std::string file_with(const std::string& header, size_t data_bytes, uint64_t claimed_length) {
  const auto length = std::bit_cast<std::array<char, 8>>(claimed_length);
  return std::string(length.begin(), length.end()) + header + std::string(data_bytes, '\0');
}

void expect_refused(const std::string& contents) {
  MemoryFileSystem files;
  files.write_text("/f", contents);
  EXPECT_THROW(SafetensorsReader(files, "/f"), Error) << contents.substr(0, 120);
}

TEST(Safetensors, ReadsBackPartOfATensor) {
  std::array values{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F};
  const TensorRef tensor = TensorRef::of_floats("w", {2, 3}, values);
  MemoryFileSystem files;
  const auto file = files.create("/f");
  file->append(bytes_of(safetensors_header({tensor})));
  file->append(tensor.bytes);

  const SafetensorsReader reader(files, "/f");
  std::array<float, 2> part{};
  reader.read_floats("w", 3, part);
  EXPECT_EQ(part, (std::array{4.0F, 5.0F}));
  EXPECT_EQ(reader.entries().at("w").shape, (Shape{2, 3}));
  EXPECT_THROW(reader.read_floats("w", 5, part), Error);
}

TEST(Safetensors, RefusesSizesAndOffsetsThatDoNotFit) {
  for (const std::string fields : {
           R"("dtype":"F32","shape":[4],"data_offsets":[0,16])",
           R"("dtype":"F32","shape":[1],"data_offsets":[0,8])",
           R"("dtype":"F32","shape":[1],"data_offsets":[-4,0])",
           R"("dtype":"F32","shape":[1],"data_offsets":[8,4])",
           R"("dtype":"F32","shape":[-1,-1],"data_offsets":[0,4])",
           R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])",
           R"("dtype":"F32","shape":[1],"data_offsets":[18446744073709551612,0])",
           R"("dtype":"F33","shape":[1],"data_offsets":[0,4])",
           R"("dtype":"F32","shape":[1])",
       }) {
    const std::string header = R"({"w":{)" + fields + "}}";
    expect_refused(file_with(header, 8, header.size()));
  }
}

TEST(Safetensors, RefusesHeadersThatAreHugeDeepOrCut) {
  expect_refused("abc");
  expect_refused(file_with("{}", 0, uint64_t{1} << 62U));
  expect_refused(file_with("{}", 0, ~uint64_t{0}));
  const std::string deep =
      R"({"__metadata__":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}";
  expect_refused(file_with(deep, 0, deep.size()));
  const std::string huge = "{}" + std::string(SafetensorsReader::kMaxHeaderBytes, ' ');
  expect_refused(file_with(huge, 0, huge.size()));
}

}  // namespace
}  // namespace stint
