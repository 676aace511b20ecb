#include "stint/engine/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "stint/base/error.hpp"
#include "stint/device/kernels.hpp"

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

void check_match(const SafetensorsReader& file, const std::vector<TensorRef>& tensors) {
  auto left = file.entries();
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

}  // namespace

void load_weights(const SafetensorsReader& file, const std::vector<TensorRef>& tensors) {
  check_match(file, tensors);
  for (const TensorRef& tensor : tensors) {
    file.read_floats(tensor.name, 0, tensor.floats());
    if (!kernels::all_finite(tensor.floats())) {
      throw InputError(tensor.name + " holds NaN or infinity");
    }
  }
}

}  // namespace stint
