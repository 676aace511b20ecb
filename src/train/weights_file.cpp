#include "train/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/name_patterns.hpp"
#include "device/cpu.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::string listing(std::string_view title, const std::vector<std::string>& items) {
  constexpr size_t kMostListed = 8;
  if (items.empty()) return "";
  const size_t listed = std::min(items.size(), kMostListed);
  return fmt::format(
      "\n  {}: {}{}", title, fmt::join(std::span(items).first(listed), ", "),
      listed < items.size() ? fmt::format(" and {} more", items.size() - listed) : "");
}

void check_match(const SafetensorsReader& file, const std::vector<TensorRef>& tensors,
                 const std::vector<std::string>& skipped) {
  auto left = file.entries();
  std::erase_if(left, [&](const auto& entry) { return names_tensor(skipped, entry.first); });
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  for (const TensorRef& tensor : tensors) {
    const auto entry = left.extract(tensor.name);
    if (entry.empty()) {
      missing.push_back(tensor.name);
    } else if (entry.mapped().shape != tensor.spec.shape) {
      misshapen.push_back(fmt::format("{} is {} but should be {}", tensor.name,
                                      shape_text(entry.mapped().shape),
                                      shape_text(tensor.spec.shape)));
    }
  }
  std::vector<std::string> unexpected;
  unexpected.reserve(left.size());
  for (const auto& [name, entry] : left) unexpected.push_back(name);
  const std::string report = listing("missing", missing) + listing("unexpected", unexpected) +
                             listing("misshapen", misshapen);
  if (!report.empty()) throw InputError("the weights do not fit the model:" + report);
}

void read_tensor(const SafetensorsReader& file, const TensorRef& tensor) {
  if (tensor.spec.dtype != DType::kFloat32) return file.read_exactly(tensor);
  file.read_floats(tensor.name, 0, tensor.floats());
  if (!all_finite(tensor.floats())) throw InputError(tensor.name + " holds NaN or infinity");
}

}  // namespace

int64_t load_weights(const SafetensorsReader& file, Device& device, std::vector<TensorRef> tensors,
                     const std::vector<std::string>& skipped) {
  std::set<const std::byte*> supplied;
  for (const TensorRef& tensor : tensors) {
    if (file.entries().contains(tensor.name)) supplied.insert(tensor.bytes.data());
  }
  std::erase_if(tensors, [&](const TensorRef& tensor) {
    // PyTorch, too, does without the counters that older files lack, and saves a tied weight once.
    const bool dispensable = tensor.name.ends_with("num_batches_tracked") || tensor.fixed ||
                             supplied.contains(tensor.bytes.data());
    return names_tensor(skipped, tensor.name) ||
           (dispensable && !file.entries().contains(tensor.name));
  });
  check_match(file, tensors, skipped);
  for (const TensorRef& tensor : tensors) {
    if (tensor.fixed) continue;
    device.on_host(tensor.bytes, [&](std::span<std::byte> bytes) {
      read_tensor(file, {tensor.name, tensor.spec, bytes});
    });
  }
  return std::ssize(tensors);
}

}  // namespace stint
