#pragma once

#include <memory>

#include "metrics/progress_bar.hpp"
#include "run/inference_plan.hpp"
#include "train/run_state.hpp"

namespace stint {

/// Collective. Returns the validation fields of an `epoch` record, and the weights' path and step.
/// The batches and the order of the sums are those of training, on any number of ranks.
Json evaluate(const World& world, const InferenceRequest& request);

/// Collective. Writes the model's outputs for every sample, in input order. Partial results are
/// kept in a folder beside `output`, from which a later call resumes, on any number of ranks.
void predict(const World& world, const InferenceRequest& request, const Path& output);

/// A trained model on its device, and the data to run it on. It writes nothing.
class Inference {
 public:
  using UseBatch = std::function<void(int64_t lane, const DeviceBatch&, uint64_t key)>;

  /// Collective.
  Inference(const World& world, const InferenceRequest& request);

  const RunPlan& plan() const { return plan_; }
  const TrainConfig& config() const { return plan_.config; }
  const Dataset& dataset() const { return plan_.data.validation; }
  Transport& transport() const { return *transport_; }
  FlatModel& model() const { return *model_; }

  /// Calls `use` with each non-empty batch of these lanes. Returns the images that did not decode.
  std::vector<Skip> run_lanes(DeviceLoader& loader, Range lanes, const UseBatch& use) const;
  /// Collective `run_lanes`. Throws what any rank threw, or if too many images were skipped.
  void run_round(DeviceLoader& loader, Range lanes, const UseBatch& use);
  /// Shows that the sampler has moved on.
  void show_progress(const Sampler& sampler);

 private:
  Inference(const World& world, const StartPlan& start, bool needs_targets);
  void check_class_names() const;

  const Communicator& ranks_;
  std::unique_ptr<Transport> transport_;
  const RunPlan plan_;
  std::unique_ptr<FlatModel> model_;
  SkippedImages skipped_;
  ProgressBar bar_;
  Stopwatch since_line_;
  /// Since the first round that was shown, which ended at `first_shown_`.
  Stopwatch since_first_;
  std::optional<int64_t> first_shown_;
};

/// Collective. If any rank has `bits` of StopReasons set, calls `before` and throws kRunAgain.
void stop_together(const Communicator& ranks, uint64_t bits, const std::function<void()>& before);

}  // namespace stint
