#include "io/safetensors.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

#include "base/json.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr int64_t kLengthBytes = 8;

std::string_view file_name_of(DType dtype) {
  return std::array{"U8", "I64", "F32", "BOOL", "I32"}.at(static_cast<size_t>(dtype));
}

int64_t element_bytes(const std::string& dtype) {
  static const std::map<std::string, int64_t> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1},
      {"U16", 2},  {"I16", 2}, {"F16", 2}, {"BF16", 2},    {"U32", 4},
      {"I32", 4},  {"F32", 4}, {"U64", 8}, {"I64", 8},     {"F64", 8}};
  const auto found = sizes.find(dtype);
  if (found == sizes.end()) throw Error(fmt::format("unknown element type {:.20}", dtype));
  return found->second;
}

template <typename Stored, typename Convert>
void read_converted(const ReadableFile& file, int64_t offset, std::span<float> into,
                    Convert convert) {
  std::vector<Stored> stored(into.size());
  file.read(offset, std::as_writable_bytes(std::span(stored)));
  std::ranges::transform(stored, into.begin(), convert);
}

SafetensorsReader::Entry parse_entry(const Json& fields, Range data) {
  SafetensorsReader::Entry entry{.dtype = fields.at("dtype"), .shape = {}, .bytes = {}};
  for (const Json& extent : fields.at("shape")) entry.shape.push_back(count_from_json(extent));
  const Range offsets{count_from_json(fields.at("data_offsets").at(0)),
                      count_from_json(fields.at("data_offsets").at(1))};
  if (offsets.end > data.size()) throw Error("a tensor lies past the end of the file");
  if (offsets.size() != element_count(entry.shape) * element_bytes(entry.dtype)) {
    throw Error("a tensor's shape does not match its size");
  }
  entry.bytes = {data.begin + offsets.begin, data.begin + offsets.end};
  return entry;
}

}  // namespace

std::string safetensors_header(const std::vector<TensorRef>& tensors) {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const TensorRef& tensor : tensors) {
    header[tensor.name] = {{"dtype", file_name_of(tensor.spec.dtype)},
                           {"shape", tensor.spec.shape},
                           {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = json_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

SafetensorsReader::SafetensorsReader(FileSystem& files, const Path& path)
    : path_(path), file_(files.open(path)) {
  try {
    read_header();
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} is not a valid safetensors file: {}", path.string(), error.what()));
  }
}

void SafetensorsReader::read_header() {
  if (file_->size() < kLengthBytes) throw Error("it is too short");
  int64_t length = 0;
  file_->read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length < 0 || length > std::min(kMaxHeaderBytes, file_->size() - kLengthBytes)) {
    throw Error(fmt::format("its header would end past the file, or be over the limit of {} MiB",
                            kMaxHeaderBytes >> 20));
  }
  std::string text(length, '\0');
  file_->read(kLengthBytes, std::as_writable_bytes(std::span(text)));
  const Json header = parse_json(text);
  if (!header.is_object()) throw Error("its header is not a JSON object");
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    entries_[item.key()] = parse_entry(item.value(), {kLengthBytes + length, file_->size()});
  }
}

void SafetensorsReader::read_exactly(const TensorRef& tensor) const {
  const auto found = entries_.find(tensor.name);
  if (found == entries_.end() || found->second.shape != tensor.spec.shape ||
      found->second.dtype != file_name_of(tensor.spec.dtype)) {
    throw Error(fmt::format("{} lacks {} as {}", path_.string(), tensor.name, tensor.spec.text()));
  }
  file_->read(found->second.bytes.begin, tensor.bytes);
}

void SafetensorsReader::read_floats(const std::string& name, int64_t first,
                                    std::span<float> into) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || first < 0 ||
      first + std::ssize(into) > element_count(found->second.shape)) {
    throw Error(fmt::format("{} lacks {} or a part of it", path_.string(), name));
  }
  const Entry& entry = found->second;
  const int64_t offset = entry.bytes.begin + (first * element_bytes(entry.dtype));
  if (entry.dtype == "F32") {
    file_->read(offset, std::as_writable_bytes(into));
  } else if (entry.dtype == "F64") {
    read_converted<double>(*file_, offset, into, [](double x) { return static_cast<float>(x); });
  } else if (entry.dtype == "F16") {
    read_converted<_Float16>(*file_, offset, into,
                             [](_Float16 x) { return static_cast<float>(x); });
  } else if (entry.dtype == "BF16") {
    read_converted<uint16_t>(*file_, offset, into,
                             [](uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
  } else {
    throw Error(fmt::format("{} in {} has type {}, which is not floating-point", name,
                            path_.string(), entry.dtype));
  }
}

}  // namespace stint
