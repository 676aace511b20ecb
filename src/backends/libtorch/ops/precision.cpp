#include "backends/libtorch/ops/precision.hpp"

#include <ATen/autocast_mode.h>

#include "device/cpu.hpp"

namespace stint {

Autocast::Autocast(at::ScalarType type, at::DeviceType device)
    : device_(device),
      was_on_(at::autocast::is_autocast_enabled(device)),
      old_type_(at::autocast::get_autocast_dtype(device)) {
  if (type != at::kFloat) at::autocast::set_autocast_dtype(device, type);
  // The weights change behind libtorch's back, so no cast of them may be kept.
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::set_autocast_enabled(device, type != at::kFloat);
}

Autocast::~Autocast() {
  at::autocast::set_autocast_enabled(device_, was_on_);
  at::autocast::set_autocast_dtype(device_, old_type_);
}

bool runs_in_cpu_fp32(const at::Tensor& input) {
  return input.is_cpu() && !at::autocast::is_autocast_enabled(at::kCPU);
}

at::Tensor autocast_product(const Product& native, const Product& in_fp32, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& bias) {
  if (runs_in_cpu_fp32(input)) return in_fp32(input, weight, bias);
  if (!input.is_cpu() || input.scalar_type() == at::kDouble) return native(input, weight, bias);
  const at::ScalarType narrow = at::autocast::get_autocast_dtype(at::kCPU);
  if (narrow == at::kBFloat16 && has_bf16_units()) return native(input, weight, bias);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
  const auto rounded = [&](const at::Tensor& tensor) {
    return tensor.defined() ? tensor.to(narrow).to(at::kFloat) : tensor;
  };
  return in_fp32(rounded(input), rounded(weight), rounded(bias)).to(narrow);
}

}  // namespace stint
