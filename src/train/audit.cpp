#include "train/audit.hpp"

#include <cmath>

#include "base/checksum.hpp"
#include "base/log.hpp"

namespace stint {

Audit::Audit(bool is_root, const TrainConfig& config, RunState& state, LaunchHistory earlier)
    : state_(state), earlier_(std::move(earlier)), first_step_(state.progress.step) {
  // These have given up the promise, or make a lane depend on the other ranks.
  if (!is_root || config.sync_bn || config.reduce == "native" ||
      (config.allow_nondeterministic && state.device.is_gpu()))
    return;
  std::vector<kernels::OwnedRange> all;
  for (const Segment& segment : state.model.layout().segments())
    all.push_back({segment.elements, segment.elements.begin, std::ssize(all)});
  norms_.emplace(state.device, state.model.layout(), all, [](std::span<uint64_t>) {});
}

void Audit::see_lane(std::span<const float> gradient, const kernels::Score* score) {
  if (!norms_) return;
  const std::span<const double> squares = norms_->squares({gradient});
  std::vector<double> values(squares.size() + 1);
  state_.device.copy(std::span(&score->loss.sum, 1), std::span(values));
  state_.device.copy(squares, std::span(values).subspan(1));
  state_.device.synchronise();
  // A NaN's own bits mean nothing.
  std::ranges::replace_if(values, [](double value) { return std::isnan(value); }, -1);
  const std::string digest = checksum_of(std::as_bytes(std::span(values))).substr(0, 16);
  const int64_t step = state_.progress.step;
  state_.metrics.add_event({{"event", "lane"}, {"step", step}, {"digest", digest}});
  if (step == first_step_ && earlier_.lane_digests.contains(step))
    report(step, earlier_.lane_digests[step] == digest);
}

void Audit::see_loss(double loss) {
  const auto earlier = earlier_.losses.find(state_.progress.step);
  if (is_on() && earlier != earlier_.losses.end()) report(earlier->first, earlier->second == loss);
}

void Audit::report(int64_t step, bool is_equal) {
  if (is_equal_ == is_equal || is_equal_ == false) return;
  is_equal_ = is_equal;
  state_.metrics.add_event({{"event", "audit"}, {"step", step}, {"equal", is_equal}});
  if (is_equal) return;
  log::warn(
      "at step {}, this launch computes other bits than the last one did. If neither the code nor "
      "the machine has changed, the model or the data keeps state that no checkpoint holds. "
      "Training goes on",
      step);
}

}  // namespace stint
