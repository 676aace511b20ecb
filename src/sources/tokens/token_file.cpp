#include "sources/tokens/token_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sources/common/array_file.hpp"
#include "sources/common/little_endian.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// llm.c's header is 256 int32: a magic number, a version, and the number of tokens.
constexpr int64_t kLlmcHeaderBytes = 1024;
constexpr int32_t kLlmcGpt2 = 20240520;
constexpr int32_t kLlmcLlama3 = 20240801;
constexpr int32_t kLlmcEvaluation = 20240522;

int64_t width_of(const std::string& type) {
  return parse_integer(type.substr(type.find('t') + 1)).value_or(0) / 8;
}

std::string start_of(const ReadableFile& file, int64_t most) {
  std::string start(std::min(most, file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start;
}

TokenLayout llmc_layout(const ReadableFile& file, Bytes header) {
  const std::string type = little_endian<int32_t>(header, 0) == kLlmcGpt2 ? "uint16" : "uint32";
  const TokenLayout layout{"llm.c", little_endian<uint32_t>(header, 8), type, kLlmcHeaderBytes,
                           width_of(type)};
  const int64_t bytes = layout.start + (layout.tokens * layout.width);
  if (bytes == file.size()) return layout;
  throw InputError(fmt::format("has {} bytes, but its llm.c header promises {} in {}", file.size(),
                               counted(layout.tokens, "token"), bytes));
}

TokenLayout npy_layout(const ReadableFile& file) {
  const ArrayHeader header = read_array_header(file);
  if (header.shape.size() != 1)
    throw InputError(fmt::format(
        "has the shape {}, and --window cuts one axis: save `array.reshape(-1)`, or to keep its "
        "rows, use `stint pack`",
        shape_text(header.shape)));
  if (header.kind != 'u' && header.kind != 'i')
    throw InputError("holds no integers, so no tokens: save it with `astype(np.uint32)`");
  return {"NPY",
          header.shape.front(),
          fmt::format("{}int{}", header.kind == 'u' ? "u" : "", 8 * header.item_bytes),
          header.data_offset,
          header.item_bytes,
          header.big_endian};
}

/// Tokens that are read at half their width would be in any vocabulary, with zeros between them.
void check_not_wider(const ReadableFile& file, const TokenLayout& layout) {
  const std::string start = start_of(file, 1 << 16);
  std::array<int64_t, 2> filled{};
  for (int64_t at = 0; at < std::ssize(start); ++at)
    filled[(at / layout.width) % 2] += start[at] != 0 ? 1 : 0;
  // With a vocabulary of a few times 2^16, the upper halves are small, though not 0.
  const auto is_small = [&](int64_t token) {
    return little_endian<uint16_t>(bytes_of(start), 2 * ((2 * token) + 1)) < 4;
  };
  bool has_small_halves = layout.width == 2 && filled[0] > std::ssize(start) / 3;
  for (int64_t token = 0; token < std::ssize(start) / 4 && has_small_halves; ++token)
    has_small_halves = is_small(token);
  if (layout.width == 8 || filled[0] < 100 || (filled[1] > 0 && !has_small_halves)) return;
  throw InputError(fmt::format(
      "read as {}, has 0 or little more in every second token, so its type is wider: try "
      "--token-type {}. If those are its tokens, save them as NPY",
      layout.type, layout.width == 4 ? "int64" : fmt::format("uint{}", 16 * layout.width)));
}

void refuse_other_formats(std::string_view start) {
  using namespace std::string_view_literals;
  for (const auto& [signature, name] : {std::pair{"\x1f\x8b\x08"sv, "gzip file"},
                                        {"\x28\xb5\x2f\xfd"sv, "zstd file"},
                                        {"PK\3\4"sv, "zip, as from `np.savez` or `torch.save`"},
                                        {"PAR1"sv, "Parquet file"},
                                        {"MMIDIDX"sv, "Megatron index"},
                                        {"version https://git-lfs"sv, "Git LFS pointer"}}) {
    if (start.starts_with(signature))
      throw InputError(fmt::format("is a {}, and not the tokens themselves", name));
  }
}

TokenLayout raw_layout(const Path& path, const ReadableFile& file, std::string type) {
  const bool is_text = lower_case(path.extension().string()) == ".txt";
  if (type == "auto" && !is_text)
    throw InputError(
        "does not say what type its tokens have: give --token-type. nanoGPT writes "
        "uint16, and text is uint8");
  if (type == "auto") type = "uint8";
  if (is_text && type != "uint8")
    throw InputError(fmt::format(
        "is text, whose bytes are its tokens, and --token-type is {}: tokenize it as the others "
        "were, or for a model of bytes, give --token-type uint8",
        type));
  const int64_t width = width_of(type);
  if (file.size() % width != 0)
    throw InputError(
        fmt::format("has {} bytes, so it is cut short or does not hold {}", file.size(), type));
  const std::string start = is_text ? start_of(file, 3) : "";
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    throw InputError("is UTF-16 or UTF-32: save it as UTF-8, whose bytes are the tokens");
  const int64_t mark = std::ssize(start) - std::ssize(without_byte_order_mark(start));
  const TokenLayout layout{"raw", (file.size() - mark) / width, type, mark, width};
  check_not_wider(file, layout);
  return layout;
}

TokenLayout hdf5_layout(const Path& path, std::string dataset) {
  const auto holds_tokens = [](const ArrayInfo& array) {
    return array.shape.size() == 1 && !array.is_text && array.dtype != DType::kFloat32;
  };
  if (dataset.empty()) {
    std::vector<std::string> names;
    for (const ArrayInfo& array : list_arrays(path)) {
      if (holds_tokens(array) && !array.is_coordinate) names.push_back(array.name);
    }
    if (names.size() != 1)
      throw InputError(
          fmt::format("{} has {} of integers with one axis{}", path.string(),
                      counted(std::ssize(names), "dataset"),
                      names.empty() ? ", which --window would cut"
                                    : fmt::format(": give --input one of {}", short_list(names))));
    dataset = names.front();
  }
  const Hdf5Array array(path, dataset);
  const ArrayInfo& info = array.info();
  if (!holds_tokens(info))
    throw InputError(fmt::format("{}: '{}' is {} {}, and tokens are integers with one axis",
                                 path.string(), dataset, info.stored_type, shape_text(info.shape)));
  if (const auto gap = array.first_gap())
    throw InputError(fmt::format("{}: '{}' was never written from token {} on", path.string(),
                                 dataset, gap->rows.begin));
  return {"HDF5", info.rows(), dataset};
}

TokenLayout plain_layout(const Path& path, const ReadableFile& file, const std::string& type) {
  const std::string start = start_of(file, 64);
  const int32_t magic = start.size() < 12 ? 0 : little_endian<int32_t>(bytes_of(start), 0);
  if (magic == kLlmcEvaluation) throw InputError("holds llm.c's questions, and no run of tokens");
  if (magic == kLlmcGpt2 || magic == kLlmcLlama3) return llmc_layout(file, bytes_of(start));
  refuse_other_formats(start);
  const bool is_npy = start.starts_with("\x93NUMPY") || path.extension() == ".npy";
  return is_npy ? npy_layout(file) : raw_layout(path, file, type);
}

}  // namespace

Json TokenLayout::to_json() const { return {format, tokens, type, start, width, is_big_endian}; }

TokenLayout TokenLayout::from_json(const Json& fields) {
  return {fields.at(0), fields.at(1), fields.at(2), fields.at(3), fields.at(4), fields.at(5)};
}

TokenLayout find_token_layout(const Path& path, const std::string& token_type,
                              const std::string& dataset) {
  const auto file = open_input(path);
  if (has_hdf5_signature(*file) || path.extension() == ".h5" || path.extension() == ".hdf5")
    return hdf5_layout(path, dataset);
  try {
    if (!dataset.empty()) throw InputError(fmt::format("is not HDF5, so it has no '{}'", dataset));
    TokenLayout layout = plain_layout(path, *file, token_type);
    if (token_type != "auto" && token_type != layout.type && layout.format != "raw")
      throw InputError(fmt::format("says that it holds {}, and --token-type is {}: give `auto`",
                                   layout.type, token_type));
    return layout;
  } catch (const InputError& error) {
    throw InputError(path.string() + " " + error.what());
  }
}

TokenFile::TokenFile(const Path& path, TokenLayout layout) : layout_(std::move(layout)) {
  if (layout_.format == "HDF5") {
    array_ = std::make_unique<Hdf5Array>(path, layout_.type);
  } else {
    bytes_ = open_input(path);
  }
}

void TokenFile::read(int64_t first, std::span<int64_t> into) const {
  if (array_)
    return array_->read({first, first + std::ssize(into)}, DType::kInt64,
                        std::as_writable_bytes(into));
  const int64_t width = layout_.width;
  std::vector<std::byte> stored(into.size() * width);
  bytes_->read(layout_.start + (first * width), stored);
  for (auto at = stored.begin(); layout_.is_big_endian && at != stored.end(); at += width)
    std::reverse(at, at + width);
  const auto widen = [&]<typename Unsigned>(Unsigned /*type*/) {
    const bool is_signed = layout_.type.starts_with('i');
    for (size_t i = 0; i < into.size(); ++i) {
      const auto bits = little_endian<Unsigned>(stored, i * width);
      into[i] = is_signed ? int64_t{static_cast<std::make_signed_t<Unsigned>>(bits)}
                          : static_cast<int64_t>(bits);
    }
  };
  if (width == 1) return widen(uint8_t{});
  if (width == 2) return widen(uint16_t{});
  width == 4 ? widen(uint32_t{}) : widen(uint64_t{});
}

}  // namespace stint
