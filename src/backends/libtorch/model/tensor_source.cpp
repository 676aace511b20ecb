#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cstring>

#include "backends/libtorch/model/tensor_types.hpp"
#include "device/cpu.hpp"
#include "sources/program_sources.hpp"
#include "stint/model/registry.hpp"

namespace stint {
namespace {

/// A program's samples as rows.
class TensorSource final : public Source {
 public:
  TensorSource(std::string name, Samples samples, const SourceRequest& request)
      : Source(samples.count, {}),
        name_(std::move(name)),
        get_(std::move(samples.get)),
        run_(request.run) {
    if (samples.count < 1 || !get_) throw InputError(name_ + " has no samples");
    const Sample first = fetch(0);
    for (const at::Tensor& input : first.inputs) {
      const DType dtype =
          input.scalar_type() == at::kBool ? DType::kInt64 : stored_type_of(input.scalar_type());
      schema_.fields.push_back(
          {fmt::format("input {}", schema_.fields.size()), {dtype, input.sizes().vec()}});
    }
    const bool whole = run_.kind != TargetKind::kReal && !first.target.is_floating_point();
    schema_.fields.push_back(
        {"target", {whole ? DType::kInt64 : DType::kFloat32, first.target.sizes().vec()}});
    if (run_.kind != TargetKind::kClass) return;
    schema_.classes = run_.config.num_classes.value_or(samples.classes);
    if (whole && schema_.classes > 0) return;
    throw InputError(fmt::format(
        "the loss takes classes, so {} needs whole targets, and `classes` or --num-classes",
        name_));
  }

  std::string name_of(int64_t row) const override {
    return fmt::format("sample {} of {}", row, name_);
  }

  void read(int64_t row, FieldBuffers into) const override {
    Sample sample = fetch(row);
    if (sample.inputs.size() != schema_.inputs().size())
      throw InputError(name_of(row) + " has another number of inputs than the first");
    sample.inputs.push_back(sample.target);
    for (size_t i = 0; i < into.size(); ++i)
      store(row, sample.inputs[i], schema_.fields[i].spec, into[i]);
    const std::span labels(reinterpret_cast<const int64_t*>(into.back().data()),
                           schema_.classes > 0 ? into.back().size() / sizeof(int64_t) : 0);
    const LabelRule rule{schema_.classes, run_.ignore_label};
    for (const int64_t label : labels) {
      if (!rule.allows(static_cast<double>(label)))
        rule.refuse(name_of(row), static_cast<double>(label));
    }
  }

 private:
  Sample fetch(int64_t row) const {
    Sample sample = get_(row);
    if (sample.inputs.empty() || !sample.target.defined() ||
        !std::ranges::all_of(sample.inputs, &at::Tensor::defined)) {
      throw InputError(name_of(row) + " lacks an input or its target");
    }
    return sample;
  }

  void store(int64_t row, const at::Tensor& tensor, const TensorSpec& spec,
             std::span<std::byte> into) const {
    if (tensor.sizes() != at::IntArrayRef(spec.shape) ||
        (spec.dtype != DType::kFloat32 && tensor.is_floating_point())) {
      throw InputError(fmt::format("{} has a tensor of {} {}, where the first has {}", name_of(row),
                                   c10::toString(tensor.scalar_type()),
                                   shape_text(tensor.sizes().vec()), spec.text()));
    }
    const at::Tensor plain = tensor.to(at::kCPU, scalar_type_of(spec.dtype)).contiguous();
    if (spec.dtype == DType::kFloat32 && run_.config.raw_values != true &&
        !all_finite({plain.const_data_ptr<float>(), static_cast<size_t>(plain.numel())}))
      throw InputError(name_of(row) + " has NaN or infinity. --raw-values lets those through");
    std::memcpy(into.data(), plain.const_data_ptr(), plain.nbytes());
  }

  std::string name_;
  std::function<Sample(int64_t)> get_;
  DataRequest run_;
};

}  // namespace

void register_source(const std::string& name, std::function<Samples(const std::string&)> open) {
  program_sources().add(name, [name, open = std::move(open)](const SourceRequest& request) {
    return std::make_shared<TensorSource>(name + ":" + request.text, open(request.text), request);
  });
}

}  // namespace stint
