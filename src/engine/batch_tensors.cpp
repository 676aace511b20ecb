#include "batch_tensors.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "stint/base/error.hpp"
#include "stint/model/loss.hpp"
#include "torch_device.hpp"

namespace stint {
namespace {

at::Tensor view_of(std::byte* data, int64_t samples, const TensorSpec& row,
                   at::Device device = at::kCPU) {
  Shape shape = row.shape;
  shape.insert(shape.begin(), samples);
  const at::ScalarType wide = row.dtype == DType::kInt64 ? at::kLong : at::kFloat;
  return at::from_blob(data, shape,
                       at::device(device).dtype(row.dtype == DType::kUInt8 ? at::kByte : wide));
}

/// Calls `refuse(row, value)` for the first value that is not `allowed`.
template <typename Allowed, typename Refuse>
void check_values(const Batch& batch, const at::Tensor& floats, Allowed allowed, Refuse refuse) {
  const std::span<const float> values(floats.const_data_ptr<float>(), floats.numel());
  const auto bad = std::ranges::find_if_not(values, allowed);
  if (bad == values.end()) return;
  throw InputError(
      refuse(batch.rows[(bad - values.begin()) / (floats.numel() / batch.samples)], *bad));
}

void check_tokens(const Batch& batch, const SourceInfo& data, int64_t count) {
  check_values(
      batch, view_of(batch.inputs.data(), batch.samples, data.input).to(at::kFloat),
      [&](float x) { return x >= 0 && x < static_cast<float>(count) && x == std::floor(x); },
      [&](int64_t row, float x) {
        return fmt::format(
            "row {} has the input {}, but the model takes whole tokens from 0 to {}. {}", row, x,
            count - 1,
            x == std::floor(x) ? "Check the data, or raise ntoken in --model-config"
                               : "If transforms divided bytes by 255, add scale:1 to them");
      });
}

void check_probabilities(const Batch& batch, const SourceInfo& data) {
  // A resize may round a little past the ends.
  check_values(
      batch, view_of(batch.targets.data(), batch.samples, data.target),
      [](float x) { return x >= 0 && x <= 1.0001F; },
      [](int64_t row, float x) {
        return fmt::format("row {} has the target {}, but --loss bce takes 0 to 1", row, x);
      });
}

at::Tensor as_floats(Device& device, const at::Tensor& stored) {
  if (stored.scalar_type() != at::kByte) return stored;
  at::Tensor scaled = at::empty(stored.sizes(), stored.options().dtype(at::kFloat));
  device.run(passes::UnitFloats{stored.const_data_ptr<uint8_t>(), scaled.data_ptr<float>(),
                                stored.numel()});
  return scaled;
}

}  // namespace

void check_batch(const Batch& batch, const SourceInfo& data, int64_t token_count,
                 const LossConfig& loss) {
  if (loss.name == "bce") check_probabilities(batch, data);
  if (token_count > 0) check_tokens(batch, data, token_count);
}

BatchTensors tensors_of(Device& device, const DeviceBatch& batch, const SourceInfo& data,
                        int64_t token_count, const LossConfig& loss) {
  const at::Device place = torch_device(device);
  const at::Tensor inputs = view_of(batch.inputs, batch.host.samples, data.input, place);
  return {token_count > 0 ? inputs.to(at::kLong) : as_floats(device, inputs),
          transform_targets(loss, view_of(batch.targets, batch.host.samples, data.target, place))};
}

}  // namespace stint
