#include "backends/libtorch/engine/own_loss.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr std::string_view kCountEnding = "_count";
constexpr const char* kCountCure =
    "Return a dict with `loss_count` beside `loss`: what the mean is over, such as "
    "`(targets != -100).sum()`";

bool is_count(const Outputs& outputs, const std::string& name) {
  if (!name.ends_with(kCountEnding)) return false;
  const std::string mean = name.substr(0, name.size() - kCountEnding.size());
  return mean == "loss" || output_named(outputs, mean).defined();
}

void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '/';
  };
  if (std::ranges::all_of(name, is_plain) && name != "examples") return;
  throw InputError(fmt::format(
      "the model's metric '{:.80}' needs another name, of letters, digits, _, - and /", name));
}

}  // namespace

at::Tensor OwnLoss::loss_in(const Outputs& outputs) {
  const at::Tensor loss = find_output(outputs, {"loss"})->second;
  if (loss.dim() == 0 && loss.is_floating_point()) return loss.to(at::kFloat);
  throw InputError(fmt::format(
      "under --loss model, the model's first output or its \"loss\" must be one real number, the "
      "mean over the batch, but it has the shape {}",
      shape_text(loss.sizes().vec())));
}

Outputs OwnLoss::others_in(Outputs outputs) {
  std::erase_if(outputs, [](const auto& output) {
    return !output.second.defined() || output.second.dim() == 0 ||
           output.first == kComparedScores || output.first == kComparedLabels;
  });
  return outputs;
}

Outputs OwnLoss::metrics_in(const Outputs& outputs) const {
  const auto loss = find_output(outputs, {"loss"});
  Outputs metrics;
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto& [name, value] = *output;
    // What Stint measures itself takes the place of the model's value.
    if (output != loss && !name.empty() && value.defined() && !is_count(outputs, name) &&
        (value.dim() == 0 || vectors_.contains(name)) &&
        std::ranges::count(config_.metrics, name) == 0)
      metrics.push_back(*output);
  }
  return metrics;
}

OwnMeans OwnLoss::read(const Outputs& outputs, int64_t samples, bool training) {
  const auto as_doubles = [&](const at::Tensor& values) {
    return values.detach().to(device_, at::kDouble).flatten();
  };
  const auto size = static_cast<double>(samples);
  const at::Tensor all = at::full({1}, size, at::device(device_).dtype(at::kDouble));
  OwnMeans means{loss_in(outputs), {}};
  at::Tensor loss_count = output_named(outputs, "loss_count");
  lacks_count_ = !loss_count.defined();
  if (!lacks_count_ && loss_count.numel() != 1) throw InputError("`loss_count` must be one number");
  loss_count = lacks_count_ ? all : as_doubles(loss_count) / element_count(data_.target().shape);
  std::vector<at::Tensor> values{as_doubles(means.loss)};
  std::vector<at::Tensor> counts{loss_count};
  if (!lacks_count_)
    means.loss = means.loss * (loss_count / size).to(means.loss.options()).squeeze();
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics_in(outputs)) {
    if (!merging_.contains(name)) merging_[name] = (check_name(name), merging_of(name));
    const Merging merging = merging_[name];
    const at::Tensor given = output_named(outputs, name + std::string(kCountEnding));
    if (merging == Merging::kImpossible && !given.defined()) {
      throw InputError(fmt::format(
          "the model gives the metric `{0}`, whose mean over batches is not that of the whole set. "
          "Return `logits` in its place: --metrics has f1, precision, recall, iou and rmse, and "
          "for any other, `stint predict` gives the whole set's outputs. If `{0}` is a mean over "
          "samples, return their number as `{0}_count`",
          name));
    }
    at::Tensor own = as_doubles(value);
    if (merging == Merging::kLogarithm) own = own.log();
    values.push_back(merging == Merging::kSquare ? own.square() : own);
    // A metric of a lane that has no labels is as empty as its loss.
    const at::Tensor usual = merging == Merging::kMean ? all * (loss_count != 0) : loss_count;
    counts.push_back((given.defined() ? as_doubles(given) : usual).expand_as(own));
    for (int64_t i = 0; i < own.numel(); ++i)
      names.push_back(value.dim() == 0 ? name : fmt::format("{}_{}", name, i));
  }
  if (names.size() > kernels::kMostOwnMetrics)
    throw InputError(fmt::format("the model gives over {} metrics", kernels::kMostOwnMetrics));
  std::optional<std::vector<std::string>>& known = names_[training ? 1 : 0];
  if (known && known != names)
    throw InputError("the model gives other metrics than for its first batch");
  known = std::move(names);
  means.pairs = at::stack({at::cat(values), at::cat(counts)}, 1);
  return means;
}

void OwnLoss::check(const Batch& batch, const UnevenMeans& uneven) const {
  if (uneven.counted_label && uneven.counted_label != data_.ignored_label) {
    if (const auto row = row_with_missing_target(data_, batch, {&data_.ignored_label, 1})) {
      throw InputError(
          fmt::format("row {} has targets that are padded or ignored as {}, but the model's loss "
                      "ignores {}: give --ignore-label {}",
                      *row, data_.ignored_label, *uneven.counted_label, *uneven.counted_label));
    }
  }
  if (!lacks_count_) return;
  if (uneven.has_weights) {
    throw InputError(fmt::format(
        "the model's loss weighs its classes, so batches of one size count differently. {}, or "
        "`weights[targets].sum()`",
        kCountCure));
  }
  std::vector<int64_t> labels = uneven.labels;
  labels.push_back(data_.ignored_label);
  if (const auto row = row_with_missing_target(data_, batch, labels)) {
    throw InputError(fmt::format(
        "row {} has targets that are ignored, missing or padded, so the model's loss is not a mean "
        "over samples. {}",
        *row, kCountCure));
  }
}

}  // namespace stint
