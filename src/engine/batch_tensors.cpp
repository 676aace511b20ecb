#include "batch_tensors.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "stint/base/error.hpp"
#include "stint/model/loss.hpp"
#include "stint/model/tensor_types.hpp"
#include "torch_device.hpp"

namespace stint {
namespace {

/// Whole numbers travel as float32, which holds them exactly up to here.
constexpr float kLargestWhole = 0x1p24F;

Shape with_samples(int64_t samples, Shape shape) {
  shape.insert(shape.begin(), samples);
  return shape;
}

/// Calls `refuse(row, value)` for the first value that is not `allowed`.
template <typename Allowed, typename Refuse>
void check_values(const Batch& batch, const at::Tensor& stored, Allowed allowed, Refuse refuse) {
  const at::Tensor floats = stored.to(at::kFloat);
  const std::span<const float> values(floats.const_data_ptr<float>(), floats.numel());
  const auto bad = std::ranges::find_if_not(values, allowed);
  if (bad == values.end()) return;
  throw InputError(
      refuse(batch.rows[(bad - values.begin()) / (floats.numel() / batch.samples)], *bad));
}

void check_tokens(const Batch& batch, const at::Tensor& stored, int64_t count) {
  check_values(
      batch, stored,
      [&](float x) { return x >= 0 && x < static_cast<float>(count) && x == std::floor(x); },
      [&](int64_t row, float x) {
        return fmt::format(
            "row {} has the input {}, but the model takes whole tokens from 0 to {}. {}", row, x,
            count - 1,
            x == std::floor(x)
                ? "Check the data, or raise ntoken in a built-in model's --model-config"
                : "If transforms divided bytes by 255, add scale:1 to them");
      });
}

void check_whole(const Batch& batch, const at::Tensor& stored) {
  check_values(
      batch, stored, [](float x) { return std::abs(x) < kLargestWhole && x == std::floor(x); },
      [](int64_t row, float x) {
        return fmt::format(
            "row {} has the value {}, where the model takes whole numbers below 2^24", row, x);
      });
}

void check_probabilities(const Batch& batch, const at::Tensor& stored) {
  // A resize may round a little past the ends.
  check_values(
      batch, stored, [](float x) { return x >= 0 && x <= 1.0001F; },
      [](int64_t row, float x) {
        return fmt::format("row {} has the target {}, but --loss bce takes 0 to 1", row, x);
      });
}

bool takes_whole(const InputForm& form) {
  return form.type && c10::isIntegralType(*form.type, true);
}

}  // namespace

BatchReader::BatchReader(Device& device, SourceInfo data, std::vector<InputForm> forms,
                         LossConfig loss)
    : device_(device),
      data_(std::move(data)),
      inputs_(data_.inputs()),
      forms_(std::move(forms)),
      loss_(std::move(loss)),
      norms_(device.buffer_of(data_.device_norms)) {}

std::vector<at::Tensor> BatchReader::stored(std::byte* inputs, std::byte* targets, int64_t samples,
                                            at::Device place) const {
  const auto view = [&](std::byte* data, const TensorSpec& row) {
    return at::from_blob(data, with_samples(samples, row.shape),
                         at::device(place).dtype(scalar_type_of(row.dtype)));
  };
  if (inputs_.size() == 1) return {view(inputs, data_.input), view(targets, data_.target)};
  const at::Tensor rows = view(inputs, {DType::kUInt8, {data_.input_bytes()}});
  std::vector<at::Tensor> tensors;
  int64_t first = 0;
  for (const TensorSpec& input : inputs_) {
    const at::Tensor bytes =
        rows.narrow(1, first, input.bytes()).clone(at::MemoryFormat::Contiguous);
    tensors.push_back(
        bytes.view(-1).view(scalar_type_of(input.dtype)).view(with_samples(samples, input.shape)));
    first += input.bytes();
  }
  tensors.push_back(view(targets, data_.target));
  return tensors;
}

void BatchReader::check(const Batch& batch) const {
  if (loss_.name != "bce" && std::ranges::none_of(forms_, takes_whole)) return;
  std::vector<at::Tensor> values =
      stored(batch.inputs.data(), batch.targets.data(), batch.samples, at::kCPU);
  if (norms_.size() > 0 && takes_whole(forms_[0]))
    values[0] = normalised(values[0], cpu_device(), data_.device_norms.data());
  if (loss_.name == "bce") check_probabilities(batch, values.back());
  for (size_t i = 0; i < forms_.size(); ++i) {
    if (forms_[i].token_count > 0) {
      check_tokens(batch, values[i], forms_[i].token_count);
    } else if (takes_whole(forms_[i]) && values[i].is_floating_point()) {
      check_whole(batch, values[i]);
    }
  }
}

at::Tensor BatchReader::normalised(const at::Tensor& bytes, Device& device,
                                   const passes::ChannelNorm* norms) const {
  at::Tensor result = at::empty(bytes.sizes(), bytes.options().dtype(at::kFloat));
  const int64_t planes = bytes.size(0) * norms_.size();
  device.run(passes::NormalisedFloats{bytes.const_data_ptr<uint8_t>(), result.data_ptr<float>(),
                                      planes, bytes.numel() / planes, norms, norms_.size()});
  return result;
}

at::Tensor BatchReader::in_form(const at::Tensor& values, size_t argument) const {
  const InputForm& form = forms_[argument];
  at::Tensor result = values;
  if (argument == 0 && norms_.size() > 0) {
    result = normalised(values, device_, norms_.data());
  } else if (values.scalar_type() == at::kByte && !takes_whole(form)) {
    result = at::empty(values.sizes(), values.options().dtype(at::kFloat));
    device_.run(passes::UnitFloats{values.const_data_ptr<uint8_t>(), result.data_ptr<float>(),
                                   values.numel()});
  }
  if (form.type) result = result.to(*form.type);
  return form.shape ? result.view(with_samples(values.size(0), *form.shape)) : result;
}

BatchTensors BatchReader::tensors_of(const DeviceBatch& batch) const {
  std::vector<at::Tensor> values =
      stored(batch.inputs, batch.targets, batch.host.samples, torch_device(device_));
  BatchTensors tensors{{}, values.back() = transform_targets(loss_, values.back())};
  for (size_t i = 0; i < forms_.size(); ++i) tensors.arguments.push_back(in_form(values[i], i));
  return tensors;
}

std::vector<at::Tensor> BatchReader::blank_arguments() const {
  std::vector<at::Tensor> arguments;
  for (size_t i = 0; i < forms_.size(); ++i) {
    const TensorSpec& row = i < inputs_.size() ? inputs_[i] : data_.target;
    arguments.push_back(
        in_form(at::zeros(with_samples(1, row.shape),
                          at::device(torch_device(device_)).dtype(scalar_type_of(row.dtype))),
                i));
  }
  return arguments;
}

}  // namespace stint
