#include "backends/libtorch/engine/model_tensors.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "backends/libtorch/model/tensor_types.hpp"

namespace stint {

ModelTensors::ModelTensors(const std::vector<NetworkTensor>& tensors, at::Device device)
    : tensors_(tensors), device_(device) {
  using enum ModelTensor::Role;
  const at::NoGradGuard no_grad;
  std::map<const void*, size_t> first_names;
  for (const auto& [name, tensor, role, listed] : tensors) {
    ModelTensor item{name,
                     {stored_type_of(tensor.scalar_type()), tensor.sizes().vec()},
                     role == NetworkTensor::Role::kState ? kBuffer : kConstant,
                     listed};
    if (role == NetworkTensor::Role::kParameter)
      item.role = tensor.requires_grad() ? kTrained : kFrozen;
    if (tensor.is_complex() && listed)
      throw InputError(
          fmt::format("the buffer {} is complex: register it with `persistent=False`", name));
    const auto [first, is_new] =
        first_names.emplace(tensor.unsafeGetTensorImpl(), described_.size());
    if (!is_new) item.tied_to = first->second;
    const ModelTensor::Role first_role = is_new ? item.role : described_[first->second].role;
    if (first_role == kFrozen || first_role == kConstant) {
      // Its own copy, since it may be a view of a tensor that is about to move.
      if (is_new)
        tensor.set_data(
            tensor.to(device, /*non_blocking=*/false).clone(at::MemoryFormat::Contiguous));
      if (listed) {
        item.own_memory = static_cast<std::byte*>(
            kept_.emplace_back(tensor, tensor.detach().to(scalar_type_of(item.spec.dtype)))
                .second.data_ptr());
        item.fixed = item.role == kConstant && guess_role(tensor) == NetworkTensor::Role::kConstant;
      }
    }
    described_.push_back(std::move(item));
  }
}

std::vector<at::Tensor> ModelTensors::bind(const std::vector<void*>& places) {
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> trained;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const at::Tensor& tensor = tensors_[i].tensor;
    if (places[i] != nullptr && tensor.numel() > 0)
      tensor.set_data(
          at::from_blob(places[i], tensor.sizes(), tensor.options().device(device_)).copy_(tensor));
    if (described_[i].role == ModelTensor::Role::kTrained && !described_[i].tied_to)
      trained.push_back(tensor);
    versions_.push_back(tensor._version());
  }
  return trained;
}

void ModelTensors::take_loaded() const {
  for (const auto& [tensor, stored] : kept_) {
    if (tensor.scalar_type() == stored.scalar_type()) continue;
    // A value that was only rounded for storing stays as it is.
    const at::Tensor own = tensor.variable_data();
    own.copy_(at::where(own.to(stored.scalar_type()) == stored, own, stored.to(own.scalar_type())));
  }
}

std::map<std::string, std::string> ModelTensors::digests() const {
  std::map<std::string, std::string> all;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (described_[i].role != ModelTensor::Role::kBuffer && !described_[i].tied_to)
      all[described_[i].name] = digest_of(tensors_[i].tensor);
  }
  return all;
}

void ModelTensors::check_unchanged() const {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const ModelTensor& item = described_[i];
    if (item.role == ModelTensor::Role::kBuffer || item.tied_to ||
        tensors_[i].tensor._version() == versions_[i])
      continue;
    refuse_hidden_state(item.name);
  }
}

void refuse_hidden_state(const std::string& name) {
  throw InputError(fmt::format(
      "the model changes `{}` while it runs, which no resume could repeat. Only a buffer of finite "
      "float32 or of int64 may change: make it one with `register_buffer`.{}",
      name,
      name.ends_with("weight") ? " If it is an embedding with a `max_norm`, leave that out" : ""));
}

}  // namespace stint
