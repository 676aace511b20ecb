#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "sources/common/array_file.hpp"
#include "sources/common/little_endian.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr std::string_view kNpySignature = "\x93NUMPY";
constexpr std::string_view kIdxTypes = "\x08\x09\x0b\x0c\x0d\x0e";
constexpr size_t kMostAxes = 32;
constexpr int64_t kMostRowValues = int64_t{1} << 29U;

std::string read_start(const ReadableFile& file, int64_t size) {
  if (size > file.size()) throw InputError("is cut short in its header");
  std::string text(size, '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

/// Two zero bytes, a type, the number of axes, and their sizes as big-endian 32-bit numbers.
ArrayHeader read_idx_header(const ReadableFile& file) {
  const std::string start = read_start(file, 4);
  const size_t type = kIdxTypes.find(start[2]);
  ArrayHeader header{.shape = Shape(static_cast<uint8_t>(start[3])),
                     .kind = "uiiiff"[type],
                     .item_bytes = "\1\1\2\4\4\10"[type],
                     .big_endian = true};
  header.data_offset = 4 + (4 * std::ssize(header.shape));
  const std::string text = read_start(file, header.data_offset);
  for (size_t i = 4; i < text.size(); ++i) {
    int64_t& size = header.shape[(i / 4) - 1];
    size = (size * 256) + static_cast<uint8_t>(text[i]);
  }
  return header;
}

/// What follows `key` in the Python dictionary of an NPY header.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == std::string_view::npos)
    throw InputError(fmt::format("has no '{}' in its header", key));
  return trim(dictionary.substr(colon + 1));
}

void read_npy_type(std::string_view value, ArrayHeader& header) {
  constexpr int64_t kLongestText = 1 << 16;
  const size_t close = value.find_first_of("'\"", 1);
  if (value.starts_with('[') || close == std::string_view::npos || close < 3)
    throw InputError("has rows with fields: save one field as an array of its own");
  const std::string_view type = value.substr(1, close - 1);
  header.big_endian = type[0] == '>';
  header.kind = type[1];
  const int64_t size = parse_integer(type.substr(2)).value_or(0);
  const bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
  const bool is_number = (header.kind == 'b' && size == 1) ||
                         ((header.kind == 'i' || header.kind == 'u') && is_word) ||
                         (header.kind == 'f' && is_word && size > 1);
  const bool is_text =
      (header.kind == 'S' || header.kind == 'U') && size > 0 && size < kLongestText;
  if (!is_number && !is_text) {
    throw InputError(fmt::format(
        "has the type '{:.20}': save it as integers, floats or strings, as with `astype(str)`",
        type));
  }
  header.item_bytes = header.kind == 'U' ? 4 * size : size;
}

Shape read_npy_shape(std::string_view value) {
  const size_t close = value.find(')');
  if (!value.starts_with('(') || close == std::string_view::npos)
    throw InputError("has a damaged shape in its header");
  Shape shape;
  for (const std::string& piece : split(value.substr(1, close - 1), ',')) {
    std::string_view number = trim(piece);
    if (number.ends_with('L')) number.remove_suffix(1);  // From Python 2.
    if (number.empty()) continue;
    shape.push_back(parse_integer(number).value_or(-1));
    if (shape.back() < 0) throw InputError("has a damaged shape in its header");
  }
  return shape;
}

ArrayHeader read_npy_header(const ReadableFile& file) {
  constexpr int64_t kLongestHeader = 1 << 20;
  const std::string start = read_start(file, 12);
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3)
    throw InputError(fmt::format("is NPY version {}, and 1 to 3 are read", version));
  const int64_t text_offset = version == 1 ? 10 : 12;
  const int64_t length = version == 1 ? little_endian<uint16_t>(bytes_of(start), 8)
                                      : little_endian<uint32_t>(bytes_of(start), 8);
  if (length > kLongestHeader) throw InputError("has a header of over 1 MiB");
  const std::string dictionary = read_start(file, text_offset + length).substr(text_offset);
  ArrayHeader header{.shape = read_npy_shape(value_of(dictionary, "shape")),
                     .fortran_order = value_of(dictionary, "fortran_order").starts_with("True"),
                     .data_offset = text_offset + length};
  read_npy_type(value_of(dictionary, "descr"), header);
  return header;
}

}  // namespace

bool has_array_signature(std::string_view start) {
  return start.starts_with(kNpySignature) ||
         (start.size() >= 4 && start[0] == 0 && start[1] == 0 &&
          kIdxTypes.find(start[2]) != std::string_view::npos && start[3] > 0);
}

ArrayHeader read_array_header(const ReadableFile& file) {
  const std::string start = read_start(file, std::min<int64_t>(8, file.size()));
  if (!has_array_signature(start)) {
    throw InputError(start.starts_with("PK") ? "is a zip, as .npz files are: unzip it first"
                                             : "is not an NPY or IDX file");
  }
  const ArrayHeader header = start[0] == 0 ? read_idx_header(file) : read_npy_header(file);
  if (header.shape.empty() || header.shape.size() > kMostAxes)
    throw InputError(fmt::format("has {} axes, and 1 to 32 are read", header.shape.size()));
  int64_t row_values = 1;
  for (const int64_t size : std::span(header.shape).subspan(1)) {
    if (size < 1 || size > kMostRowValues / row_values) {
      throw InputError(fmt::format("has the shape {}, and a row may have from 1 to 2^29 values",
                                   shape_text(header.shape)));
    }
    row_values *= size;
  }
  const int64_t row_bytes = row_values * header.item_bytes;
  const int64_t bytes = file.size() - header.data_offset;
  if (bytes % row_bytes != 0 || bytes / row_bytes != header.shape.front()) {
    throw InputError(fmt::format("should have {} of {} bytes, but has {} bytes of values",
                                 counted(header.shape.front(), "row"), row_bytes, bytes));
  }
  return header;
}

}  // namespace stint
