#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cstring>

#include "stint/data/program_sources.hpp"
#include "stint/model/registry.hpp"
#include "stint/model/tensor_types.hpp"

namespace stint {
namespace {

/// A program's samples as rows.
class TensorSource final : public Source {
 public:
  TensorSource(std::string name, Samples samples, const SourceRequest& request)
      : name_(std::move(name)), get_(std::move(samples.get)) {
    if (samples.count < 1 || !get_) throw InputError(name_ + " has no samples");
    const Sample first = fetch(0);
    info_.rows = samples.count;
    for (const at::Tensor& input : first.inputs) {
      info_.more_inputs.push_back(
          {input.scalar_type() == at::kByte ? DType::kUInt8 : DType::kFloat32,
           input.sizes().vec()});
      info_.whole_inputs.push_back(!input.is_floating_point());
    }
    info_.input = info_.more_inputs.front();
    info_.more_inputs.erase(info_.more_inputs.begin());
    const bool whole = request.kind != TargetKind::kReal && !first.target.is_floating_point();
    info_.target = {whole ? DType::kInt64 : DType::kFloat32, first.target.sizes().vec()};
    if (request.kind != TargetKind::kClass) return;
    info_.classes = request.classes.value_or(samples.classes);
    if (whole && info_.classes > 0) return;
    throw InputError(fmt::format(
        "the loss takes classes, so {} needs whole targets, and `classes` or --num-classes",
        name_));
  }

  const SourceInfo& info() const override { return info_; }
  std::string name_of(int64_t row) const override {
    return fmt::format("sample {} of {}", row, name_);
  }

  void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const override {
    const Sample sample = fetch(row);
    const std::vector<TensorSpec> specs = info_.inputs();
    if (sample.inputs.size() != specs.size())
      throw InputError(name_of(row) + " has another number of inputs than the first");
    for (size_t i = 0; i < specs.size(); ++i) {
      store(row, sample.inputs[i], specs[i], input);
      input = input.subspan(specs[i].bytes());
    }
    store(row, sample.target, info_.target, target);
    const std::span labels(reinterpret_cast<const int64_t*>(target.data()),
                           info_.classes > 0 ? target.size() / sizeof(int64_t) : 0);
    for (const int64_t label : labels) {
      if (label >= 0 && label < info_.classes) continue;
      throw InputError(fmt::format("{} has the label {}, but {}", name_of(row), label,
                                   why_not_a_class(static_cast<double>(label), info_.classes)));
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
    std::memcpy(into.data(), plain.const_data_ptr(), plain.nbytes());
  }

  std::string name_;
  std::function<Sample(int64_t)> get_;
  SourceInfo info_;
};

}  // namespace

void register_source(const std::string& name, std::function<Samples(const std::string&)> open) {
  program_sources().add(name, [name, open = std::move(open)](const SourceRequest& request) {
    return std::make_shared<TensorSource>(name + ":" + request.text, open(request.text), request);
  });
}

}  // namespace stint
