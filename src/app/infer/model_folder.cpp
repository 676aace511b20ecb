#include "app/infer/model_folder.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <regex>

#include "base/text.hpp"
#include "preempt/signals.hpp"
#include "train/run_state.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

constexpr const char* kExportFile = "export.json";
constexpr const char* kLoadCure = "Build the model as the script does, and call `stint.load`";

struct FloatType {
  std::string_view flag;
  std::string_view stored;
  std::string_view in_config;
};

constexpr std::array kFloatTypes{FloatType{"fp32", "F32", "float32"},
                                 FloatType{"bf16", "BF16", "bfloat16"},
                                 FloatType{"fp16", "F16", "float16"}};

/// To the nearest, and a tie to the even one, as PyTorch rounds.
uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
}

uint16_t to_half(float value, const std::string& name) {
  const auto half = static_cast<_Float16>(value);
  if (std::isfinite(value) && !std::isfinite(static_cast<float>(half)))
    throw InputError(
        fmt::format("{} holds {}, and fp16 ends at 65504: give --precision bf16", name, value));
  return std::bit_cast<uint16_t>(half);
}

void copy_tensor(const SafetensorsReader& from, const std::string& name, const std::string& dtype,
                 WritableFile& to) {
  constexpr int64_t kPiece = 1 << 20;
  const SafetensorsReader::Entry& entry = from.entries().at(name);
  const int64_t count = element_count(entry.shape);
  const int64_t width = element_bytes(dtype);
  for (int64_t first = 0; first < count; first += kPiece) {
    if (received_signal() != 0)
      throw Error("stopped by a signal; nothing was written", ExitCode::kRunAgain);
    const int64_t size = std::min(kPiece, count - first);
    if (dtype == entry.dtype) {
      std::vector<std::byte> bytes(size * width);
      from.read_bytes(name, first * width, bytes);
      to.append(bytes);
      continue;
    }
    std::vector<float> values(size);
    from.read_floats(name, first, values);
    std::vector<uint16_t> narrow(dtype == "F32" ? 0 : size);
    const bool is_half = dtype == "F16";
    for (size_t i = 0; i < narrow.size(); ++i)
      narrow[i] = is_half ? to_half(values[i], name) : to_bfloat16(values[i]);
    to.append(narrow.empty() ? std::as_bytes(std::span(values)) : std::as_bytes(std::span(narrow)));
  }
}

/// What a script has noted of its model, or else all tensors under their own names. "names" has the
/// checkpoint's name for each of the folder's.
Json plan_of(const Checkpoint& checkpoint, const WeightFiles& weights) {
  const Path file = checkpoint.directory / kExportFile;
  Json plan{{"weights", kModelFile}, {"files", Json::object()}};
  if (posix_file_system().exists(file))
    plan = parse_json(posix_file_system().read_text(file, kMaxStateBytes));
  if (plan.contains("refusal"))
    throw InputError(fmt::format("{}. {}", plan["refusal"].get<std::string>(), kLoadCure));
  if (!plan.contains("names")) {
    for (const auto& [name, reader] : weights.tensors()) plan["names"][name] = name;
    for (const auto& [name, digest] : weights.left_out()) plan["names"][name] = name;
  }
  for (const auto& item : plan["names"].items()) {
    if (weights.tensors().contains(item.value())) continue;
    throw InputError(fmt::format(
        "the checkpoint lacks {}, since --save-weights trainable leaves frozen weights out. {}, or "
        "train one more step with --save-weights all",
        item.value().get<std::string>(), kLoadCure));
  }
  return plan;
}

/// Returns the widest type of float that it has written.
std::string_view write_weights(const WeightFiles& weights, const Json& names,
                               const std::string& precision, const Path& path) {
  const auto* wanted = std::ranges::find(kFloatTypes, precision, &FloatType::flag);
  const auto* widest = kFloatTypes.end();
  std::vector<std::pair<std::string, StoredTensor>> tensors;
  for (const auto& item : names.items()) {
    const auto& entry = weights.tensors().at(item.value())->entries().at(item.value());
    const auto* type = std::ranges::find(kFloatTypes, entry.dtype, &FloatType::stored);
    const bool is_float = type != kFloatTypes.end();
    if (is_float && wanted != kFloatTypes.end()) type = wanted;
    widest = std::min(widest, type);
    tensors.push_back(
        {item.value(),
         {item.key(), is_float ? std::string(type->stored) : entry.dtype, entry.shape}});
  }
  // The widest type first, so that every tensor is aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& own) { return element_bytes(own.second.dtype); });
  std::vector<StoredTensor> stored;
  stored.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) stored.push_back(tensor);
  posix_file_system().write(path, [&](WritableFile& file) {
    file.append(bytes_of(safetensors_header_for(stored)));
    for (const auto& [name, tensor] : tensors)
      copy_tensor(*weights.tensors().at(name), name, tensor.dtype, file);
  });
  return widest != kFloatTypes.end() ? widest->in_config : "float32";
}

std::vector<std::string> fill_folder(const Json& plan, const WeightFiles& weights,
                                     const std::string& precision, const Path& folder) {
  const auto path_of = [&](const std::string& name) {
    if (name.find('/') != std::string::npos || name.starts_with('.'))
      throw InputError(fmt::format("{} names '{}', which is no plain file", kExportFile, name));
    return folder / name;
  };
  std::vector<std::string> names{plan.at("weights")};
  const std::string_view type = write_weights(weights, plan["names"], precision, path_of(names[0]));
  for (const auto& item : plan.at("files").items()) {
    // `from_pretrained` casts the weights to the config's type, which each part may have too.
    const std::regex stated(R"re(("(torch_)?dtype": )"b?float\d+")re");
    posix_file_system().write_text(
        path_of(item.key()),
        std::regex_replace(item.value().get<std::string>(), stated, fmt::format("$1\"{}\"", type)));
    names.push_back(item.key());
  }
  return names;
}

}  // namespace

std::vector<std::string> write_model_folder(const Checkpoint& checkpoint,
                                            const FolderRequest& request) {
  FileSystem& files = posix_file_system();
  const Path source = checkpoint.directory / (request.takes_average ? kAverageFile : kModelFile);
  if (request.takes_average && !files.exists(source))
    throw InputError("the checkpoint has no average of the weights: the run had no --ema");
  const WeightFiles weights(source);
  const Json plan = plan_of(checkpoint, weights);
  const Path parent = request.output.parent_path();
  const Path draft = parent / fmt::format(".{}.{}", request.output.filename().string(), ::getpid());
  files.make_directories(draft);
  try {
    std::vector<std::string> names = fill_folder(plan, weights, request.precision, draft);
    files.sync_directory(draft);
    files.remove(request.output);
    files.rename(draft, request.output);
    files.sync_directory(parent);
    return names;
  } catch (const std::exception&) {
    failure_of([&] { files.remove_tree(draft); });
    throw;
  }
}

}  // namespace stint
