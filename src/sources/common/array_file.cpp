#include "sources/common/array_file.hpp"

#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "sources/common/little_endian.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Calls `visit` with a value of the C++ type that has the header's kind and width, other than
/// float16.
template <typename Visit>
void with_stored_type(const ArrayHeader& header, const Visit& visit) {
  const bool is_signed = header.kind == 'i';
  if (header.kind == 'f') return header.item_bytes == 4 ? visit(float{}) : visit(double{});
  if (header.item_bytes == 1) return is_signed ? visit(int8_t{}) : visit(uint8_t{});
  if (header.item_bytes == 2) return is_signed ? visit(int16_t{}) : visit(uint16_t{});
  if (header.item_bytes == 4) return is_signed ? visit(int32_t{}) : visit(uint32_t{});
  return is_signed ? visit(int64_t{}) : visit(uint64_t{});
}

}  // namespace

ArrayFile::ArrayFile(const Path& path) : ArrayFile(open_input(path), path.string()) {}

ArrayFile::ArrayFile(std::unique_ptr<ReadableFile> file, std::string name)
    : name_(std::move(name)) {
  try {
    file_ = without_gzip(std::move(file));
    header_ = read_array_header(*file_);
  } catch (const InputError& error) {
    throw InputError(name_ + " " + error.what());
  }
}

TensorSpec ArrayFile::row() const {
  DType dtype = header_.kind == 'f' ? DType::kFloat32 : DType::kInt64;
  if (header_.kind == 'u' && header_.item_bytes == 1) dtype = DType::kUInt8;
  return {dtype, {header_.shape.begin() + 1, header_.shape.end()}};
}

std::vector<std::byte> ArrayFile::read_items(Range rows) const {
  const Shape shape = row().shape;
  const int64_t values = element_count(shape);
  const int64_t width = header_.item_bytes;
  std::vector<std::byte> items(rows.size() * values * width);
  if (!header_.fortran_order) {
    file_->read(header_.data_offset + (rows.begin * values * width), items);
  } else if (!rows.empty()) {
    // Each place of a row is stored for all rows together, and the first axis runs fastest.
    std::vector<std::byte> strip(rows.size() * width);
    for (int64_t stored = 0; stored < values; ++stored) {
      int64_t place = 0;
      int64_t rest = stored;
      for (const int64_t size : shape) {
        place = (place * size) + (rest % size);
        rest /= size;
      }
      file_->read(header_.data_offset + (((stored * this->rows()) + rows.begin) * width), strip);
      for (int64_t i = 0; i < rows.size(); ++i)
        std::copy_n(&strip[i * width], width, &items[((i * values) + place) * width]);
    }
  }
  const int64_t word = header_.kind == 'U' ? 4 : width;
  if (header_.big_endian && header_.kind != 'S') {
    for (auto at = items.begin(); at != items.end(); at += word) std::reverse(at, at + word);
  }
  return items;
}

template <typename T>
void ArrayFile::convert(Range rows, std::span<std::byte> into) const {
  if (is_text()) throw InputError(name_ + " holds strings, not numbers");
  const std::vector<std::byte> items = read_items(rows);
  const auto convert_each = [&](const auto& item) {
    for (size_t i = 0; i < into.size() / sizeof(T); ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here.
      const auto value = static_cast<T>(item(i * header_.item_bytes));
      std::memcpy(&into[i * sizeof(T)], &value, sizeof value);
    }
  };
  if (header_.kind == 'f' && header_.item_bytes == 2) {
    return convert_each([&](size_t at) {
      return static_cast<float>(std::bit_cast<_Float16>(little_endian<uint16_t>(items, at)));
    });
  }
  with_stored_type(header_, [&]<typename Stored>(Stored) {
    convert_each([&](size_t at) { return little_endian<Stored>(items, at); });
  });
}

void ArrayFile::read(Range rows, DType as, std::span<std::byte> into) const {
  if (as == DType::kFloat32) return convert<float>(rows, into);
  if (as != row().dtype) throw Error(name_ + " cannot be read as another kind of integer");
  return as == DType::kUInt8 ? convert<uint8_t>(rows, into) : convert<int64_t>(rows, into);
}

std::vector<double> ArrayFile::read_doubles(Range rows) const {
  std::vector<double> values(rows.size() * element_count(row().shape));
  convert<double>(rows, std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<std::string> ArrayFile::read_text(Range rows) const {
  const std::vector<std::byte> items = read_items(rows);
  const size_t step = header_.kind == 'U' ? 4 : 1;
  std::vector<std::string> texts;
  for (size_t item = 0; item < items.size(); item += header_.item_bytes) {
    std::string text;
    for (size_t at = item; at < item + header_.item_bytes; at += step) {
      // A path converts between encodings.
      text += step == 1 ? std::string(1, static_cast<char>(items[at]))
                        : Path(std::u32string(1, little_endian<uint32_t>(items, at))).string();
    }
    texts.emplace_back(trim(text.c_str()));
  }
  return texts;
}

}  // namespace stint
