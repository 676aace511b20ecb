#include "backends/libtorch/engine/loss_stage.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "backends/libtorch/model/registered_models.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Each lane's loss is weighted as a mean, so a sum would come out too small by the lanes.
void check_loss_is_mean(const RunModel& run, const std::vector<at::Tensor>& arguments) {
  const auto loss_of_copies = [&](int64_t copies) {
    std::vector<at::Tensor> repeated = arguments;
    for (at::Tensor& values : repeated)
      values = at::cat(std::vector(copies, values.narrow(0, 0, 1)));
    return OwnLoss::loss_in(run(repeated)).item<double>();
  };
  double growth = 1;
  // The export may not allow these batches.
  failure_of([&] { growth = loss_of_copies(6) / loss_of_copies(2); });
  if (!(std::abs(growth - 3) < 0.15)) return;
  throw InputError(
      "its loss is a sum over the batch, and must be a mean. For the same steps, multiply the mean "
      "by the global batch size");
}

}  // namespace

LossStage::LossStage(const TrainConfig& config, const BackendRequest& request, c10::Device place)
    : config_(config),
      data_(request.schema),
      reads_outputs_(config.reports(Metric::Needs::kOutputs) ||
                     config.reports(Metric::Needs::kClassCounts)),
      reports_perplexity_(config.reports(Metric::Needs::kLoss)),
      classes_(data_.classes),
      counted_classes_(classes_ > 0 ? classes_
                                    : std::max<int64_t>(2, binary_labels_in(data_.target().shape))),
      class_axis_(config.loss.class_axis == "auto" && !request.class_axis.empty()
                      ? request.class_axis
                      : config.loss.class_axis),
      scorer_(request.device) {
  if (objective_of(config.loss).is_models_own()) {
    own_.emplace(config, data_, place);
  } else {
    reads_outputs_ = true;
  }
  if (!config.loss.class_weights.empty())
    class_weights_ = at::tensor(config.loss.class_weights, at::kDouble).to(place, at::kFloat);
}

at::Tensor LossStage::scored_output(const Outputs& outputs) const {
  if (!own_) return main_output(outputs);
  const auto output = find_output(outputs, {"logits", "out"});
  return output->second.dim() > 0 ? output->second : OwnLoss::loss_in(outputs);
}

at::Tensor LossStage::fitted(const Outputs& outputs, const at::Tensor& targets) const {
  if (!own_) return fitted_output(outputs, targets, classes_, class_axis_);
  const Outputs others = OwnLoss::others_in(outputs);
  if (others.empty())
    throw InputError("--metrics compares the targets with the model's `logits`, and it gives none");
  return fitted_output(others, targets, classes_, class_axis_);
}

void LossStage::examine(const RunModel& run, const BatchTensors& batch, const Network& network,
                        Trial& trial) {
  if (own_) {
    own_->set_vectors(find_vectors(run, batch.arguments));
    const Outputs outputs = run(batch.arguments);
    if (config_.lanes() > 1) check_loss_is_mean(run, batch.arguments);
    const Outputs others = OwnLoss::others_in(outputs);
    const at::Tensor compared = output_named(outputs, kComparedScores);
    // Integer targets are classes if the outputs have a score for each.
    const bool has_scores = !others.empty() && main_output(others).numel() > batch.targets.numel();
    classes_ =
        has_scores && !batch.targets.is_floating_point() ? std::max<int64_t>(1, classes_) : 0;
    if (compared.defined()) counted_classes_ = classes_ = compared.size(1);
    for (const std::string& name : config_.reported_metrics()) {
      if (classes_ > 0 ? name == "mae" || name == "rmse" : name == "top5")
        throw InputError(fmt::format("--metrics {} does not fit these outputs and targets", name));
    }
    if (compared.defined()) return;
  }
  if (!reads_outputs_ || classes_ == 0) return;
  choose_class_axis(run, batch, network, trial);
  const Outputs outputs = run(batch.arguments);
  counted_classes_ = fitted(outputs, batch.targets).size(1);
  const auto fits_better = [&](const auto& other) {
    return other.second.defined() && other.second.dim() == batch.targets.dim() + 1 &&
           other.second.size(1) == classes_;
  };
  if (own_ || counted_classes_ == classes_ || !outputs.front().first.empty() ||
      std::ranges::none_of(outputs, fits_better))
    return;
  throw InputError(
      fmt::format("its first output has {} values, and another has one for each of the {} classes. "
                  "Return a dict in which the scores are `logits`",
                  counted_classes_, classes_));
}

void LossStage::choose_class_axis(const RunModel& run, const BatchTensors& batch,
                                  const Network& network, Trial& trial) {
  const auto compute = [&] {
    const Outputs outputs = run(batch.arguments);
    return batched_output(own_ ? OwnLoss::others_in(outputs) : outputs, batch.targets, true);
  };
  const at::Tensor output = compute();
  const ClassAxes axes = class_axes_of(output, batch.targets, classes_);
  if (output.dim() < 3 || !axes.first || !axes.last || config_.loss.class_axis != "auto") return;
  if (class_axis_ == "auto" && !is_built_in(config_.model.name))
    class_axis_ = find_class_axis(compute, network.tensors());
  // A C++ model is asked for its classes first.
  if (!is_model_file(config_.model.name) && class_axis_ != "last") class_axis_ = "first";
  if (class_axis_.empty()) {
    throw InputError(
        fmt::format("a sample's output has the shape {}, so its classes may be on either end: give "
                    "--class-axis first, as for (classes, positions), or --class-axis last, as for "
                    "(positions, classes)",
                    shape_text(output.sizes().slice(1).vec())));
  }
  trial.class_axis = class_axis_;
  trial.notes.push_back(
      fmt::format("the classes are on the {} axis of a sample's output", class_axis_));
  if (class_axis_ == "last") trial.upgrades.push_back(trial.notes.back());
}

at::Tensor LossStage::loss_of(const Outputs& outputs, const at::Tensor& targets,
                              const LaneContext& lane) {
  if (const at::Tensor scores = output_named(outputs, kComparedScores); own_ && scores.defined()) {
    const OwnMeans means = own_->read(outputs, targets.size(0), lane.training);
    scorer_.score(
        means,
        {scores.to(at::kFloat), output_named(outputs, kComparedLabels), kDefaultIgnoredLabel},
        targets, lane.score);
    return means.loss;
  }
  LossInputs batch{reads_outputs_ ? fitted(outputs, targets) : at::Tensor(), targets,
                   data_.ignored_label, class_weights_, data_.may_lack_targets};
  if (own_) {
    if (reads_outputs_ && classes_ == 0 && !targets.is_floating_point())
      batch.targets = targets.to(at::kFloat).masked_fill(targets == data_.ignored_label, NAN);
    const OwnMeans means = own_->read(outputs, targets.size(0), lane.training);
    scorer_.score(means, batch, targets, lane.score);
    return means.loss;
  }
  if (class_weights_.defined() && class_weights_.numel() != batch.outputs.size(1)) {
    throw InputError(fmt::format("--class-weights has {}, but the model tells {} classes apart",
                                 counted(class_weights_.numel(), "weight"), batch.outputs.size(1)));
  }
  at::Tensor loss = summed_loss(config_.loss, batch).to(at::kFloat);
  if (loss.dim() != 0) throw InputError("the loss must give one number, the mean over the batch");
  at::Tensor log_loss;
  if (reports_perplexity_) {
    const LossConfig plain;
    const bool is_plain = config_.loss.name == plain.name && config_.loss.label_smoothing == 0 &&
                          !class_weights_.defined();
    log_loss = is_plain
                   ? loss.detach()
                   : summed_loss(plain, {batch.outputs.detach(), targets, data_.ignored_label});
  }
  scorer_.score(loss, log_loss, batch, lane.score);
  return loss;
}

}  // namespace stint
