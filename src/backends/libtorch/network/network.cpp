#include "backends/libtorch/network/network.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <ranges>

#include "backends/libtorch/network/exported_file.hpp"
#include "backends/libtorch/network/kinds.hpp"
#include "base/checksum.hpp"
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
    if (item.tensor.is_complex()) {
      throw InputError(fmt::format(
          "the model's {} is complex. Keep it as a real tensor with a last axis of 2, as "
          "`torch.view_as_real` gives it, and use `torch.view_as_complex` of that in `forward`",
          item.name));
    }
    throw InputError(fmt::format(
        "the model's {} is {}, but what training changes must be float32, or int64 for a buffer. "
        "Save the model after `model.float()`, and choose --precision here",
        item.name, c10::toString(type)));
  }
  if (request.trains && !trains)
    throw InputError("every parameter is frozen, so there is nothing to train");
  return network;
}

std::string model_file_digest(const Path& path) {
  return reading_model(path, [&] {
    if (path.extension() != ".pt2") return script_digest(path);
    ExportedFile file(path);
    const auto second = file.evaluation();
    return second ? checksum_of(bytes_of(file.digest() + second->digest())) : file.digest();
  });
}

std::string digest_of(const at::Tensor& tensor) {
  const at::Tensor values = tensor.detach().cpu().contiguous();
  return checksum_of(
      Bytes(static_cast<const std::byte*>(values.const_data_ptr()), values.nbytes()));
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

std::vector<size_t> match_arguments(const NetworkRequest& request,
                                    const std::vector<std::string>& names, size_t fields,
                                    Trial& findings) {
  const size_t inputs = request.data.inputs().size();
  std::vector<size_t> places(fields, names.size());
  const auto is_free = [&](size_t place) { return std::ranges::count(places, place) == 0; };
  for (size_t i = 0; i < fields; ++i) {
    const std::string& full = request.data.fields[i].name;
    const std::string name = lower_case(full.substr(full.find_last_of("/:") + 1));
    for (size_t place = 0; place < names.size() && places[i] == names.size(); ++place) {
      const std::string wanted = lower_case(names[place]);
      // `--input y --target x` means what it says, so only a name for targets can draw those.
      const bool is_for_targets = wanted.starts_with("label") || wanted.starts_with("target");
      const bool fits = i < inputs ? wanted == name && inputs > 1
                                   : is_for_targets && (place >= inputs || wanted == name);
      if (fits && is_free(place)) places[i] = place;
    }
  }
  for (size_t& own : places) {
    for (size_t place = 0; place < names.size() && own == names.size(); ++place) {
      if (is_free(place)) own = place;
    }
  }
  std::vector<std::string> pairs;
  pairs.reserve(fields);
  for (size_t i = 0; i < fields; ++i)
    pairs.push_back(fmt::format("{}='{}'", names[places[i]], request.data.fields[i].name));
  if (fields > 1) findings.notes.push_back("the model is given " + short_list(pairs));
  if (!std::ranges::equal(places, std::views::iota(size_t{0}, fields)))
    findings.upgrades.emplace_back("the inputs are matched to the model's arguments by name");
  return places;
}

void refuse_max_norm(const std::string& module) {
  throw InputError(
      fmt::format("the embedding `{}` has a `max_norm`, which changes its weights in the forward "
                  "pass, where no resume could repeat it. Leave that out, and divide its result "
                  "`e` by `(e.norm(dim=-1, keepdim=True) / max_norm).clamp(min=1)`",
                  module));
}

void refuse_synced_norms(const NetworkRequest& request, const std::vector<NetworkTensor>& tensors) {
  for (const NetworkTensor& item : tensors) {
    if (!request.sync_bn || !item.name.ends_with("running_mean")) continue;
    throw InputError(fmt::format("--sync-bn cannot reach {}: it works on built-in and .pt2 models",
                                 module_of(item.name)));
  }
}

}  // namespace stint
