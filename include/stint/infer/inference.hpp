#pragma once

#include <memory>
#include <string>

#include "stint/infer/weights_choice.hpp"
#include "stint/metrics/progress_bar.hpp"
#include "stint/train/run_state.hpp"

namespace stint {

/// A trained model on its device, and the data to run it on. It writes nothing.
class Inference {
 public:
  /// Collective.
  Inference(const World& world, const InferenceRequest& request);

  const WeightsChoice& weights() const { return weights_; }
  const TrainConfig& config() const { return weights_.config; }
  Transport& transport() const { return *transport_; }
  Engine& engine() const { return *engine_; }
  const Dataset& dataset() const { return data_.validation; }
  const RunData& data() const { return data_; }

  /// Calls `use` with each of these lanes' batches that has samples. `skipped` gets the images that
  /// do not decode.
  void run_lanes(
      DeviceLoader& loader, Range lanes, std::vector<Skip>& skipped,
      const std::function<void(int64_t lane, const DeviceBatch&, uint64_t key)>& use) const;
  /// Collective. Throws what any rank's lanes threw, or if too many images were skipped.
  void settle_round(const std::exception_ptr& failure, const std::vector<Skip>& skipped);
  /// Shows that the sampler has moved on.
  void show_progress(const Sampler& sampler);

 private:
  void load_data(const World& world, bool needs_targets);
  void build_engine(const SourceInfo& info);
  /// Makes a built-in model's last layer as large as the file has it.
  void fit_head(const SafetensorsReader& file, SourceInfo info);

  const Communicator& ranks_;
  WeightsChoice weights_;
  std::unique_ptr<Transport> transport_;
  RunData data_;
  bool targets_are_blank_ = false;
  std::unique_ptr<Engine> engine_;
  SkippedImages skipped_;
  ProgressBar bar_;
  Stopwatch since_line_;
  /// Since the first round that was shown, which ended at `first_shown_`.
  Stopwatch since_first_;
  std::optional<int64_t> first_shown_;
};

/// Collective. Throws an AgreedError with the exit code 75 if `bits` of StopReasons are set on any
/// rank.
void stop_together(const Communicator& ranks, uint64_t bits, const std::function<void()>& before);

}  // namespace stint
