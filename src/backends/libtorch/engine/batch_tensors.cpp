#include "backends/libtorch/engine/batch_tensors.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/libtorch/engine/torch_device.hpp"
#include "backends/libtorch/model/loss.hpp"
#include "backends/libtorch/model/tensor_types.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// A float32 holds every integer up to here.
constexpr double kLargestExactInteger = 0x1p24;

Shape with_samples(int64_t samples, Shape shape) {
  shape.insert(shape.begin(), samples);
  return shape;
}

/// Calls `refuse(row, value)` for the first value that is not `allowed`.
template <typename Allowed, typename Refuse>
void check_values(const Batch& batch, const at::Tensor& stored, Allowed allowed, Refuse refuse) {
  const at::Tensor floats = stored.to(at::kDouble);
  const std::span<const double> values(floats.const_data_ptr<double>(), floats.numel());
  const auto bad = std::ranges::find_if_not(values, allowed);
  if (bad == values.end()) return;
  throw InputError(
      refuse(batch.rows[(bad - values.begin()) / (floats.numel() / batch.samples)], *bad));
}

void check_tokens(const Batch& batch, const at::Tensor& stored, int64_t count) {
  check_values(
      batch, stored,
      [&](double x) { return x >= 0 && x < static_cast<double>(count) && x == std::floor(x); },
      [&](int64_t row, double x) {
        return fmt::format(
            "row {} has the input {}, but the model takes whole tokens from 0 to {}. {}", row,
            static_cast<float>(x), count - 1,
            x == std::floor(x)
                ? "Check the data, or raise ntoken in a built-in model's --model-config"
                : "If transforms divided bytes by 255, add scale:1 to them");
      });
}

void check_integers(const Batch& batch, const at::Tensor& stored) {
  check_values(
      batch, stored,
      [](double x) { return std::abs(x) < kLargestExactInteger && x == std::floor(x); },
      [](int64_t row, double x) {
        return fmt::format(
            "row {} has the value {}, where the model takes whole numbers below 2^24", row,
            static_cast<float>(x));
      });
}

void check_fit(const Batch& batch, const at::Tensor& stored, at::ScalarType type) {
  check_values(
      batch, stored * (stored.to(type) != stored), [](double lost) { return lost == 0; },
      [&](int64_t row, double x) {
        return fmt::format(
            "row {} has the value {}, where the model takes {}: export it with int64 inputs", row,
            x, c10::toString(type));
      });
}

bool takes_integers(const InputForm& form) {
  return form.type && c10::isIntegralType(*form.type, true);
}

std::string range_text(const at::Tensor& values) {
  const at::Tensor known = values.masked_select(~values.isnan());
  const int64_t missing = values.numel() - known.numel();
  if (known.numel() == 0) return ", all missing";
  return fmt::format(" from {:.6g} to {:.6g}{}", known.min().item<double>(),
                     known.max().item<double>(),
                     missing > 0 ? fmt::format(" with {} missing", missing) : "");
}

}  // namespace

BatchReader::BatchReader(Device& device, Schema data, std::vector<InputForm> forms, LossConfig loss)
    : device_(device),
      data_(std::move(data)),
      forms_(std::move(forms)),
      loss_(std::move(loss)),
      norms_(device.buffer_of(data_.device_norms)) {}

at::Tensor BatchReader::stored(size_t field, std::byte* values, int64_t samples,
                               at::Device place) const {
  const TensorSpec& row = data_.fields[field].spec;
  return at::from_blob(values, with_samples(samples, row.shape),
                       at::device(place).dtype(scalar_type_of(row.dtype)));
}

void BatchReader::check(const Batch& batch) const {
  for (size_t i = 0; i < forms_.size(); ++i) {
    if (!takes_integers(forms_[i])) continue;
    at::Tensor values = stored(i, batch.fields[i].data(), batch.samples, at::kCPU);
    if (i == 0 && norms_.size() > 0)
      values = normalised(values, cpu_device(), data_.device_norms.data());
    if (forms_[i].token_count > 0) {
      check_tokens(batch, values, forms_[i].token_count);
    } else if (values.is_floating_point()) {
      check_integers(batch, values);
    } else if (const at::ScalarType type = forms_[i].type.value_or(at::kLong);
               type != at::kLong && type != at::kBool) {
      check_fit(batch, values, type);
    }
  }
}

at::Tensor BatchReader::normalised(const at::Tensor& bytes, Device& device,
                                   const kernels::ChannelNorm* norms) const {
  at::Tensor result = at::empty(bytes.sizes(), bytes.options().dtype(at::kFloat));
  const int64_t planes = bytes.size(0) * norms_.size();
  device.run(kernels::NormalisedFloats{bytes.const_data_ptr<uint8_t>(), result.data_ptr<float>(),
                                       planes, bytes.numel() / planes, norms, norms_.size()});
  return result;
}

at::Tensor BatchReader::in_form(const at::Tensor& values, size_t argument) const {
  const InputForm& form = forms_[argument];
  const float divisor = data_.fields[argument].divisor;
  // A script does not say what it takes, and a mask of classes must stay as it is.
  const bool is_like_input = data_.fields[argument].spec.shape == data_.input().shape;
  at::Tensor result = values;
  if (argument == 0 && norms_.size() > 0) {
    result = normalised(values, device_, norms_.data());
  } else if (divisor == 255 && values.scalar_type() == at::kByte && !takes_integers(form)) {
    result = at::empty(values.sizes(), values.options().dtype(at::kFloat));
    device_.run(kernels::UnitFloats{values.const_data_ptr<uint8_t>(), result.data_ptr<float>(),
                                    values.numel()});
  } else if (divisor != 1 && !takes_integers(form) && (form.type || is_like_input)) {
    result = values.to(at::kFloat) / divisor;
  }
  if (form.type) result = result.to(*form.type);
  return form.shape ? result.view(with_samples(values.size(0), *form.shape)) : result;
}

BatchTensors BatchReader::tensors_of(const DeviceBatch& batch) const {
  std::vector<at::Tensor> values(batch.fields.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = stored(i, batch.fields[i], batch.host.samples, torch_device(device_));
  BatchTensors tensors{{}, values.back()};
  for (size_t i = 0; i < forms_.size(); ++i) tensors.arguments.push_back(in_form(values[i], i));
  if (const float divisor = data_.fields.back().divisor; forms_.size() < values.size()) {
    tensors.targets =
        transform_targets(loss_, divisor != 1 ? values.back() / divisor : values.back());
  } else if (tensors.arguments.back().is_floating_point()) {
    tensors.targets = tensors.arguments.back().to(at::kFloat).view(values.back().sizes());
  }
  return tensors;
}

std::string BatchReader::first_sample_text(const BatchTensors& tensors) const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < data_.fields.size(); ++i) {
    const at::Tensor sample =
        (i < tensors.arguments.size() ? tensors.arguments[i] : tensors.targets)[0];
    const at::Tensor values = sample.to(at::kCPU, at::kDouble).contiguous();
    const std::span all(values.const_data_ptr<double>(), values.numel());
    std::vector<std::string> first;
    for (const double value : all.first(std::min<size_t>(all.size(), 6)))
      first.push_back(fmt::format("{:.6g}", value));
    parts.push_back(
        fmt::format("'{}' {} [{}{}]{}", data_.fields[i].name,
                    TensorSpec{stored_type_of(sample.scalar_type()), sample.sizes().vec()}.text(),
                    short_list(first), all.size() > first.size() ? ", ..." : "",
                    all.size() > first.size() ? range_text(values) : ""));
  }
  return short_list(parts);
}

std::vector<at::Tensor> BatchReader::blank_arguments() const {
  std::vector<at::Tensor> arguments;
  for (size_t i = 0; i < forms_.size(); ++i) {
    const TensorSpec& row = data_.fields[i].spec;
    arguments.push_back(
        in_form(at::zeros(with_samples(1, row.shape),
                          at::device(torch_device(device_)).dtype(scalar_type_of(row.dtype))),
                i));
  }
  return arguments;
}

}  // namespace stint
