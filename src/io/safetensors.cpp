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

struct BrainFloat {
  uint16_t bits;
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

template <typename T>
void read_converted(const ReadableFile& file, const std::string& dtype, int64_t offset,
                    std::span<T> into) {
  const auto from = [&]<typename Stored, typename Wide>(Stored /*type*/, Wide /*holds it*/) {
    std::vector<Stored> stored(into.size());
    file.read(offset, std::as_writable_bytes(std::span(stored)));
    std::ranges::transform(stored, into.begin(),
                           [](Stored x) { return static_cast<T>(static_cast<Wide>(x)); });
  };
  if (dtype == "F64") return from(double{}, double{});
  if (dtype == "F32") return from(float{}, float{});
  if (dtype == "F16") return from(_Float16{}, float{});
  if (dtype == "BF16") return from(BrainFloat{}, float{});
  if (dtype == "BOOL" || dtype == "U8") return from(uint8_t{}, int64_t{});
  if (dtype == "I8") return from(int8_t{}, int64_t{});
  if (dtype == "I16") return from(int16_t{}, int64_t{});
  if (dtype == "U16") return from(uint16_t{}, int64_t{});
  if (dtype == "I32") return from(int32_t{}, int64_t{});
  if (dtype == "U32") return from(uint32_t{}, int64_t{});
  if (dtype == "I64" || dtype == "U64") return from(int64_t{}, int64_t{});
  throw Error(fmt::format("the type {} is not read: save the weights as float32", dtype));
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

int64_t element_bytes(const std::string& dtype) {
  static const std::map<std::string, int64_t> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},   {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"U16", 2},
      {"I16", 2},  {"F16", 2}, {"BF16", 2}, {"U32", 4},     {"I32", 4},     {"F32", 4},
      {"U64", 8},  {"I64", 8}, {"F64", 8},  {"C64", 8}};
  const auto found = sizes.find(dtype);
  if (found == sizes.end()) throw Error(fmt::format("unknown element type {:.20}", dtype));
  return found->second;
}

std::string safetensors_header(const std::vector<TensorRef>& tensors,
                               const SafetensorsMetadata& metadata) {
  std::vector<StoredTensor> stored;
  stored.reserve(tensors.size());
  for (const TensorRef& tensor : tensors)
    stored.push_back(
        {tensor.name, std::string(file_name_of(tensor.spec.dtype)), tensor.spec.shape});
  return safetensors_header_for(stored, metadata);
}

std::string safetensors_header_for(const std::vector<StoredTensor>& tensors,
                                   const SafetensorsMetadata& metadata) {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  for (const auto& [key, value] : metadata) header["__metadata__"][key] = value;
  int64_t offset = 0;
  for (const auto& [name, dtype, shape] : tensors) {
    const int64_t end = offset + (element_count(shape) * element_bytes(dtype));
    append_field(header, name,
                 {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {offset, end}}});
    offset = end;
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
    rethrow_if_passing(error);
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
  const Json metadata = header.value("__metadata__", Json());
  for (const auto& item : metadata.items()) {
    if (item.value().is_string()) metadata_[item.key()] = item.value();
  }
}

void SafetensorsReader::read(const std::string& name, const TensorRef& into) const {
  const Entry& entry = entries_.at(name);
  if (entry.shape != into.spec.shape)
    throw Error(fmt::format("{} lacks {} as {}", path_.string(), name, into.spec.text()));
  if (entry.dtype == file_name_of(into.spec.dtype))
    return file_->read(entry.bytes.begin, into.bytes);
  if (into.spec.dtype == DType::kFloat32) return read_floats(name, 0, into.floats());
  const auto convert = [&]<typename T>(T /*type*/) {
    const std::span values(reinterpret_cast<T*>(into.bytes.data()), into.bytes.size() / sizeof(T));
    read_converted(*file_, entry.dtype, entry.bytes.begin, values);
  };
  if (into.spec.dtype == DType::kBool) return convert(bool{});
  if (into.spec.dtype == DType::kUInt8) return convert(uint8_t{});
  into.spec.dtype == DType::kInt32 ? convert(int32_t{}) : convert(int64_t{});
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
  if (entry.dtype == "F32") return file_->read(offset, std::as_writable_bytes(into));
  read_converted(*file_, entry.dtype, offset, into);
}

}  // namespace stint
