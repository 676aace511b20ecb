#include "backends/libtorch/network/network.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "backends/libtorch/network/exported_file.hpp"
#include "backends/libtorch/network/kinds.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// A file may be damaged in any way, and the libraries' errors do not name it.
template <typename Read>
auto reading_model(const Path& path, Read read) {
  try {
    return read();
  } catch (const InputError&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const c10::Error*>(&error);
    throw InputError(
        fmt::format("{} cannot be read as a model: {:.1000}", path.string(),
                    known != nullptr ? known->what_without_backtrace() : error.what()));
  }
}

}  // namespace

std::unique_ptr<Network> make_network(const NetworkRequest& request) {
  const std::string& name = request.config.name;
  std::unique_ptr<Network> network =
      !is_model_file(name) ? make_module_network(request) : reading_model(name, [&] {
        return name.ends_with(".pt2") ? make_exported_network(request)
                                      : make_script_network(request);
      });
  bool trains = false;
  for (const NetworkTensor& item : network->tensors()) {
    const at::ScalarType type = item.tensor.scalar_type();
    trains |= item.tensor.requires_grad();
    if (item.role == NetworkTensor::Role::kConstant || type == at::kFloat ||
        (type == at::kLong && item.role == NetworkTensor::Role::kState)) {
      continue;
    }
    throw InputError(fmt::format(
        "the model's {} is {}, but what training changes must be float32, or int64 for a buffer. "
        "Save the model after `model.float()`, and choose --precision here",
        item.name, c10::toString(type)));
  }
  if (!trains) throw InputError("every parameter is frozen, so there is nothing to train");
  return network;
}

std::string model_file_digest(const Path& path) {
  return reading_model(path, [&] {
    return path.extension() == ".pt2" ? ExportedFile(path).digest() : script_digest(path);
  });
}

NetworkTensor::Role guess_role(const at::Tensor& buffer) {
  const bool may_change =
      buffer.scalar_type() == at::kLong ||
      (buffer.scalar_type() == at::kFloat && buffer.isfinite().all().item<bool>());
  return may_change ? NetworkTensor::Role::kState : NetworkTensor::Role::kConstant;
}

void check_argument_count(const NetworkRequest& request, size_t least, size_t most) {
  const size_t inputs = request.data.inputs().size();
  if (inputs <= most && inputs + (request.own_loss ? 1 : 0) >= least) return;
  throw InputError(
      fmt::format("{} takes {}, but the data has {}. Name each in --input, with commas between{}",
                  request.config.name, counted(static_cast<int64_t>(least), "tensor"),
                  counted(static_cast<int64_t>(inputs), "input"),
                  request.own_loss ? "" : ". If the last is the targets, give --loss model"));
}

void refuse_synced_norms(const NetworkRequest& request, const std::vector<NetworkTensor>& tensors) {
  for (const NetworkTensor& item : tensors) {
    if (!request.sync_bn || !item.name.ends_with("running_mean")) continue;
    throw InputError(fmt::format("--sync-bn cannot reach {}: it works on built-in and .pt2 models",
                                 module_of(item.name)));
  }
}

}  // namespace stint
