#include "train/checkpointer.hpp"

#include <nlohmann/json.hpp>

#include <thread>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "base/time_spent.hpp"
#include "io/process_table.hpp"

namespace stint {

int64_t checkpoint_bytes(const RunState& state) {
  int64_t bytes =
      state.model.layout().parameters() * size_of(DType::kFloat32) * state.optimizer.slot_count();
  for (const ModelTensor& tensor : state.model.backend().tensors())
    bytes += tensor.listed ? tensor.spec.bytes() : 0;
  bytes += std::ssize(std::as_bytes(state.model.average()));
  return bytes;
}

Checkpointer::Checkpointer(Communicator ranks, const TrainConfig& config,
                           const SaveTarget& directory, RunState& state, std::string run_record,
                           std::optional<Position> committed, SaveTimer::Kills kills)
    : ranks_(std::move(ranks)),
      directory_(directory),
      state_(state),
      run_record_(std::move(run_record)),
      committed_(committed),
      timer_(config.save_time, kills),
      saver_(ranks_, state.device, directory.files, directory.store, config.keep_last,
             [&state] { state.metrics.sync(); }) {
  // Otherwise the first save decides, when a step has shown what memory it takes.
  constexpr int64_t kPlenty = 16;
  if (!has_room_for(kPlenty)) return;
  copies_ = true;
  saver_.reserve(state.payloads(ranks_, run_record_));
}

/// The ranks of a node copy at most one checkpoint between them.
bool Checkpointer::has_room_for(int64_t checkpoints) const {
  return !ranks_.any(!state_.device.is_gpu() &&
                     checkpoints * checkpoint_bytes(state_) > memory_room());
}

double Checkpointer::save_seconds() const {
  constexpr double kSlowDiskBytesPerSecond = 100e6;
  return timer_.cost().value_or(static_cast<double>(checkpoint_bytes(state_)) /
                                kSlowDiskBytesPerSecond);
}

void Checkpointer::observe(Control& control) const {
  control.saver_busy = saver_.busy();
  if (!ranks_.is_root()) return;
  control.save_due = !saver_.in_flight() && timer_.due(clock_.seconds());
  control.directory_lost = directory_.lost();
}

void Checkpointer::follow(const Control& control) {
  if (control.directory_lost) ranks_.on_root([&] { directory_.check_still_owner(); });
  if (!saver_.in_flight() || control.saver_busy) return;
  const ScopedTimer timer(Activity::kSaving);
  if (const auto result = saver_.advance()) conclude(*result);
}

void Checkpointer::save(const Position& position, bool kept) {
  if (saver_.in_flight() && started_ >= position) return;
  wait();
  if (committed_ >= position) return;
  const Phase phase("copying state for a checkpoint");
  const ScopedTimer timer(Activity::kSaving);
  const Stopwatch stopwatch;
  Manifest manifest{.position = position, .best = {}, .kept = kept, .files = {}};
  if (const auto& best = state_.best.get()) manifest.best = best->position;
  is_irreplaceable_ = kept || manifest.best == position;
  std::vector<Payload> payloads;
  const auto gather = [&] { payloads = state_.payloads(ranks_, run_record_); };
  state_.model.hooks() != nullptr ? ranks_.agree(gather) : gather();
  if (!copies_) {
    copies_ = has_room_for(2);
    if (!*copies_)
      log::info("memory has no room for a copy of the state, so each save pauses training");
  }
  saver_.begin(std::move(manifest), std::move(payloads),
               std::exchange(stalled_, 0) + stopwatch.seconds(), *copies_);
  started_ = position;
  timer_.started(clock_.seconds());
  if (*copies_) return;
  SaveResult result = saver_.wait();
  result.stall_seconds += std::exchange(result.write_seconds, 0);
  conclude(result);
}

void Checkpointer::wait() {
  if (!saver_.in_flight()) return;
  const Phase phase("waiting for a checkpoint");
  const ScopedTimer timer(Activity::kSaving);
  const Stopwatch stopwatch;
  const SaveResult result = saver_.wait();
  stalled_ += stopwatch.seconds();
  conclude(result);
}

void Checkpointer::save_and_wait(const Position& position, bool kept) {
  while (true) {
    save(position, kept);
    wait();
    if (committed_ >= position) return;
    wait_for_retry();
  }
}

void Checkpointer::wait_for_retry() const {
  while (!ranks_.any(ranks_.is_root() && timer_.due(clock_.seconds())))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

void Checkpointer::conclude(const SaveResult& result) {
  const std::string name = result.position.name();
  if (result.failure) {
    const Error& failure = *result.failure;
    timer_.failed(clock_.seconds());
    ranks_.on_root([&] {
      if (failure.code() == ExitCode::kDiverged) throw failure;
      directory_.check_still_owner();
      if (!timer_.gave_up()) return;
      throw Error(fmt::format("saving keeps failing, so the job ends; {}. The last error: {}",
                              committed_ ? committed_->name() + " is intact" : "nothing is saved",
                              failure.what()),
                  failure.code() == ExitCode::kRunAgain ? failure.code() : ExitCode::kFailure);
    });
    log::warn("could not save {}, and will try again: {}", name, failure.what());
    if (!is_irreplaceable_) return;
    wait_for_retry();
    timer_.started(clock_.seconds());
    saver_.retry();
    return conclude(saver_.wait());
  }
  committed_ = result.position;
  timer_.succeeded(result.stall_seconds + result.write_seconds);
  state_.metrics.add_event({{"event", "checkpoint"},
                            {"step", result.position.step},
                            {"name", name},
                            {"stall_seconds", result.stall_seconds},
                            {"write_seconds", result.write_seconds},
                            {"bytes", result.bytes},
                            {"time", unix_time()}});
  log::routine("saved {} ({}): paused {:.1f} ms, wrote in {:.1f} ms", name,
               rounded_size_text(result.bytes), result.stall_seconds * 1e3,
               result.write_seconds * 1e3);
  state_.notify("checkpoint", {{"path", (directory_.path / kCheckpointsFolder / name).string()}});
}

}  // namespace stint
