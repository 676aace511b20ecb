#include "train/weights_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <set>

#include "base/json.hpp"
#include "base/name_patterns.hpp"
#include "base/text.hpp"
#include "checkpoint/manifest.hpp"
#include "device/cpu.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::vector<Path> shards_of(Path path) {
  constexpr int64_t kLargestIndex = 16 << 20;
  if (is_folder(path)) {
    const Path index = path / "model.safetensors.index.json";
    path = leads_anywhere(index) ? index : path / "model.safetensors";
  }
  if (!is_plain_file(path)) throw Error("there is no file " + path.string());
  if (path.extension() != ".json") return {path};
  const nlohmann::json index = nlohmann::json::parse(
      posix_file_system().read_text(path, kLargestIndex), nullptr, /*allow_exceptions=*/false);
  if (!index.contains("weight_map"))
    throw Error(path.string() + " is no index of safetensors files: it has no `weight_map`");
  std::set<Path> shards;
  for (const auto& file : index["weight_map"])
    shards.insert(path.parent_path() / file.get<std::string>());
  return {shards.begin(), shards.end()};
}

void refuse_pickles(const Path& path) {
  const auto file = open_input(path);
  std::string start(std::min<int64_t>(9, file->size()), '\0');
  file->read(0, std::as_writable_bytes(std::span(start)));
  if (start.ends_with('{') || !(start.starts_with("PK\3\4") || start.starts_with('\x80'))) return;
  throw Error(
      path.string() +
      " comes from `torch.save`, and Stint opens no pickle. Convert its state_dict in Python:\n"
      "  safetensors.torch.save_file({k: v.contiguous().clone() for k, v in "
      "torch.load(PATH).items()}, \"weights.safetensors\")");
}

/// The files' names, by the name of the model's tensor that each stands for, or else by itself.
std::map<std::string, std::string> match_names(const WeightFiles& files,
                                               const std::vector<TensorRef>& tensors) {
  std::map<std::string, std::string> lacking;
  std::set<std::string> own;
  for (const TensorRef& tensor : tensors) {
    own.insert(tensor.name);
    if (!files.tensors().contains(tensor.name)) lacking[unwrapped_name(tensor.name)] = tensor.name;
  }
  std::map<std::string, std::string> names;
  for (const auto& [name, reader] : files.tensors()) {
    const auto match = own.contains(name) ? lacking.end() : lacking.find(unwrapped_name(name));
    names[match != lacking.end() ? match->second : name] = name;
  }
  return names;
}

void check_match(const WeightFiles& files, std::map<std::string, std::string> left,
                 const std::vector<TensorRef>& tensors) {
  std::map<std::string, std::vector<std::string>> problems;
  for (const TensorRef& tensor : tensors) {
    const auto entry = left.extract(tensor.name);
    if (entry.empty()) {
      problems["missing"].push_back(tensor.name);
    } else if (const Shape& shape = files.shape_of(entry.mapped()); shape != tensor.spec.shape) {
      problems["misshapen"].push_back(fmt::format("{} is {} but should be {}", tensor.name,
                                                  shape_text(shape),
                                                  shape_text(tensor.spec.shape)));
    }
  }
  for (const auto& [name, stored] : left) problems["unexpected"].push_back(stored);
  std::string report;
  for (const auto& [title, names] : problems)
    report += fmt::format("\n  {}: {}", title, short_list(names));
  if (!report.empty()) throw InputError("the weights do not fit the model:" + report);
}

}  // namespace

WeightFiles::WeightFiles(const Path& path) {
  try {
    for (const Path& shard : paths_ = shards_of(path)) {
      refuse_pickles(shard);
      const SafetensorsReader& reader = readers_.emplace_back(posix_file_system(), shard);
      for (const auto& [name, entry] : reader.entries()) tensors_[name] = &reader;
      const SafetensorsMetadata& metadata = reader.metadata();
      if (!metadata.contains(kLeftOutKey) || !metadata.contains(kBaseKey)) continue;
      parse_json(metadata.at(kLeftOutKey)).get_to(left_out_);
      base_ = metadata.at(kBaseKey);
    }
  } catch (const std::exception& error) {
    rethrow_if_passing(error);
    throw InputError(error.what());
  }
}

bool WeightFiles::is_in_checkpoint() const {
  return posix_file_system().exists(paths_.front().parent_path() / kManifestFile);
}

std::string WeightFiles::checksum() const {
  std::string all;
  for (const Path& path : paths_) all += checksum_of(*open_input(path));
  return paths_.size() == 1 ? all : checksum_of(bytes_of(all));
}

std::string unwrapped_name(std::string name) {
  constexpr std::string_view kCompiled = "_orig_mod.";
  constexpr std::string_view kParallel = "module.";
  for (size_t at = name.find(kCompiled); at != std::string::npos; at = name.find(kCompiled))
    name.erase(at, kCompiled.size());
  while (name.starts_with(kParallel)) name.erase(0, kParallel.size());
  return name;
}

int64_t load_weights(const WeightFiles& files, Device& device, std::vector<TensorRef> tensors,
                     const std::vector<std::string>& skipped) {
  std::map<std::string, std::string> names = match_names(files, tensors);
  std::set<const std::byte*> supplied;
  for (const TensorRef& tensor : tensors) {
    if (names.contains(tensor.name)) supplied.insert(tensor.bytes.data());
  }
  const auto is_skipped = [&](const std::string& name) {
    return names_tensor(skipped, name) || names_tensor(skipped, unwrapped_name(name));
  };
  std::erase_if(tensors, [&](const TensorRef& tensor) {
    // PyTorch, too, does without the counters that older files lack, and saves a tied weight once.
    const bool dispensable = tensor.name.ends_with("num_batches_tracked") || tensor.fixed ||
                             supplied.contains(tensor.bytes.data());
    return is_skipped(tensor.name) || (dispensable && !names.contains(tensor.name));
  });
  std::erase_if(
      names, [&](const auto& name) { return is_skipped(name.first) || is_skipped(name.second); });
  check_match(files, names, tensors);
  for (const TensorRef& tensor : tensors) {
    device.on_host(tensor.bytes, [&](std::span<std::byte> bytes) {
      const TensorRef on_host{tensor.name, tensor.spec, bytes};
      const std::string& name = names.at(tensor.name);
      files.tensors().at(name)->read(name, on_host);
      if (tensor.spec.dtype == DType::kFloat32 && !tensor.fixed && !all_finite(on_host.floats()))
        throw InputError(name + " holds NaN or infinity");
    });
  }
  return std::ssize(tensors);
}

void load_some_weights(const WeightFiles& files, Device& device,
                       const std::vector<TensorRef>& tensors) {
  const std::map<std::string, std::string> names = match_names(files, tensors);
  for (const TensorRef& tensor : tensors) {
    const auto name = names.find(tensor.name);
    if (name == names.end() || files.shape_of(name->second) != tensor.spec.shape) continue;
    device.on_host(tensor.bytes, [&](std::span<std::byte> bytes) {
      files.tensors().at(name->second)->read(name->second, {tensor.name, tensor.spec, bytes});
    });
  }
}

}  // namespace stint
