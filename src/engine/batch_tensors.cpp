#include "batch_tensors.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "stint/base/error.hpp"
#include "stint/device/kernels.hpp"
#include "stint/model/loss.hpp"

namespace stint {
namespace {

at::Tensor view_of(std::byte* data, int64_t samples, const TensorSpec& row) {
  Shape shape = row.shape;
  shape.insert(shape.begin(), samples);
  const at::ScalarType wide = row.dtype == DType::kInt64 ? at::kLong : at::kFloat;
  return at::from_blob(data, shape, row.dtype == DType::kUInt8 ? at::kByte : wide);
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

at::Tensor as_tokens(const Batch& batch, const at::Tensor& stored, int64_t count) {
  check_values(
      batch, stored.to(at::kFloat),
      [&](float x) { return x >= 0 && x < static_cast<float>(count) && x == std::floor(x); },
      [&](int64_t row, float x) {
        return fmt::format(
            "row {} has the input {}, but the model takes whole tokens from 0 to {}. {}", row, x,
            count - 1,
            x == std::floor(x) ? "Check the data, or raise ntoken in --model-config"
                               : "If transforms divided bytes by 255, add scale:1 to them");
      });
  return stored.to(at::kLong);
}

at::Tensor as_floats(const at::Tensor& stored) {
  if (stored.scalar_type() != at::kByte) return stored;
  at::Tensor scaled = at::empty(stored.sizes(), at::kFloat);
  const auto count = static_cast<size_t>(stored.numel());
  kernels::bytes_to_unit_floats({stored.const_data_ptr<uint8_t>(), count},
                                {scaled.data_ptr<float>(), count});
  return scaled;
}

}  // namespace

BatchTensors tensors_of(const Batch& batch, const SourceInfo& data, int64_t token_count,
                        const LossConfig& loss) {
  const at::Tensor inputs = view_of(batch.inputs.data(), batch.samples, data.input);
  const at::Tensor targets =
      transform_targets(loss, view_of(batch.targets.data(), batch.samples, data.target));
  if (loss.name == "bce") {
    // A resize may round a little past the ends.
    check_values(
        batch, targets, [](float x) { return x >= 0 && x <= 1.0001F; },
        [](int64_t row, float x) {
          return fmt::format("row {} has the target {}, but --loss bce takes 0 to 1", row, x);
        });
  }
  return {token_count > 0 ? as_tokens(batch, inputs, token_count) : as_floats(inputs), targets};
}

}  // namespace stint
