#include "run/launch.hpp"

#include <thread>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "comm/gpu_choice.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/slurm.hpp"
#include "run/lane_plan.hpp"
#include "run/launch_log.hpp"
#include "run/model_files.hpp"
#include "run/options.hpp"
#include "run/restored_run.hpp"
#include "run/rewind.hpp"
#include "run/yaml.hpp"
#include "train/limits.hpp"
#include "train/trainer.hpp"

namespace stint {
namespace {

/// The steps of one launch, in order. Until the run is set up, nothing but the lock is written.
class Launch {
 public:
  Launch(const World& world, TrainConfig config, const LoadData& load)
      : world_(world), ranks_(world.all()), load_(load), given_(std::move(config)) {}

  ExitCode run() {
    set_up();
    if (!directory_) {
      if (ranks_.is_root()) fmt::print("{}", yaml_text(settings_of(config())));
      return ExitCode::kFinished;
    }
    const Phase phase("preparing the run directory");
    ranks_.on_root([&] {
      make_rewind(files_, directory_->store(), config(), plan_->recovery);
      directory_->repair(plan_->recovery);
    });
    return run_->finished ? confirm_finished() : train();
  }

  /// Collective. A launch that has lost its directory meets errors that are only consequences.
  void check_still_owner() const {
    if (directory_) ranks_.on_root([&] { directory_->check_still_owner(); });
  }

  void end_in_order(ExitCode code) {
    // srun exits 1 for its own failures too, which are worth another launch.
    if (code == ExitCode::kFailure && ranks_.is_root() && !own_job_id().empty())
      mark_job_as_failed(files_, given_.run_dir);
    if (directory_) directory_->end_in_order(code);
    if (transport_) transport_->close();
  }

  /// Ends the job if this rank's GPU has an error that breaks every later call. The ranks cannot
  /// agree on it, and whatever was thrown is only a consequence.
  void abort_on_sticky_error() const {
    const auto error = transport_ ? transport_->device().sticky_error() : std::nullopt;
    if (!error) return;
    const std::string reason = fmt::format("{}, {}", place_in_run(), error->what());
    if (error->code() == ExitCode::kRunAgain || !directory_ ||
        record_lasting_failure(files_, directory_->path(), reason)) {
      log::write(log::Level::kError, reason);
    } else {
      // Another rank reports the error, and needs time to do so before the job is aborted.
      std::this_thread::sleep_for(std::chrono::seconds(5));
    }
    world_.abort(error->code());
  }

 private:
  const TrainConfig& config() const { return plan_->config; }
  RunState& state() const { return *run_->state; }

  std::string place_in_run() const {
    if (!is_training_) return "in the trial at the start";
    const int64_t step = state().progress.step;
    return step_needs_closing(config(), state())
               ? fmt::format("in the validation after step {}", step)
               : fmt::format("in step {}", step + 1);
  }

  /// A node that has lost its GPUs is the cluster's failure. On CPUs the run would crawl, and would
  /// get other bits.
  [[noreturn]] static void wait_for_gpus(const std::string& problem) {
    throw AgreedError(fmt::format("this run trains on GPUs, but {}. Run the same command where "
                                  "there are some, or give --device cpu to go on without them",
                                  problem),
                      ExitCode::kRunAgain);
  }

  void open_device() {
    try {
      transport_ = open_transport(world_, given_.device);
    } catch (const MissingGpu& missing) {
      LaunchHistory history;
      ranks_.on_root([&] { history = LaunchHistory::read(files_, given_.run_dir); });
      if (ranks_.any(history.on_gpus)) wait_for_gpus(missing.what());
      throw;
    }
  }

  void set_up() {
    log::info("start-up: libraries and MPI in {:.2f} s; {} on {}", process_seconds(),
              counted(ranks_.size(), "rank"), counted(world_.node_count(), "node"));
    timed_step(ranks_, "opening the device", [&] { open_device(); });
    timed_step(ranks_, "opening the run directory", [&] {
      ranks_.agree_patiently([&] {
        if (ranks_.is_root()) learn_allocation();
      });
      ranks_.on_root([&] { check_run_directory_path(files_, given_.run_dir); });
      if (!given_.dry_run)
        directory_ = std::make_unique<RunDirectory>(
            ranks_, files_, given_, first_choices(world_, given_), allocation_, stop_if_signalled);
    });
    const auto load = [&](DataRequest request) {
      if (directory_) request.index_folder = directory_->path() / "index";
      return load_(request);
    };
    plan_ = std::make_unique<const RunPlan>(plan_run(world_, transport_->device(), given_, load));
    run_ = std::make_unique<RestoredRun>(ranks_, *plan_, *transport_);
    describe_run(*plan_, state(), run_->trial, *transport_);
  }

  void learn_allocation() {
    const SlurmJob job = SlurmJob::detect();
    allocation_ = {job.id, job.start_time.value_or(unix_time() - process_seconds())};
    if (const auto usable = job.usable_seconds(unix_time())) {
      log::info("Slurm's time limit leaves this launch {:.0f} s", *usable);
      const double deadline = process_seconds() + *usable;
      deadline_ = std::min(deadline, deadline_.value_or(deadline));
    } else if (!job.id.empty() && !deadline_) {
      log::info("Slurm names no end for this job; if it has one, give --time-limit");
    }
  }

  void open_metrics(bool keep_provisional) {
    const Path path = directory_->path() / kMetricsFile;
    if (plan_->history.launches == 0 && files_.exists(path) && files_.open(path)->size() > 0) {
      directory_->store().make_way(kMetricsFile);
    }
    state().metrics.open(files_, directory_->path(), directory_->private_path(), keep_provisional);
    record_start(*plan_, state(), ranks_.size(), allocation_, *directory_);
    state().metrics.mirror_to_tensorboard(config().log_dir);
  }

  /// Changes nothing, unless the launch that reached the limit was killed before it recorded that.
  ExitCode confirm_finished() {
    const std::string limit(limit_reached(config(), state()).value_or(""));
    ranks_.on_root([&] {
      if (plan_->history.finished()) return;
      open_metrics(/*keep_provisional=*/true);
      record_stop(state(), "finished", ExitCode::kFinished, limit);
    });
    log::info("the run is already finished (--{})", limit);
    return ExitCode::kFinished;
  }

  void prepare_directory() {
    if (const Path stop = directory_->path() / kStopFile; files_.exists(stop)) {
      throw Error(fmt::format("not training while {} exists: remove it to go on", stop.string()),
                  ExitCode::kRunAgain);
    }
    directory_->check_usable(checkpoint_bytes(state()));
    if (run_->former_best) {
      directory_->store().keep_for_good(*run_->former_best, "The best before the measure changed.");
    }
    copy_model_files(
        files_, directory_->store(), config(),
        /*may_replace=*/!plan_->recovery.checkpoint || plan_->saved.graphs != plan_->record.graphs);
    directory_->write_config(config());
    open_metrics(/*keep_provisional=*/false);
  }

  SaveTimer::Kills earlier_kills() const {
    LaunchHistory history = plan_->history;
    if (const auto beat = directory_->predecessor())
      history.note_alive(beat->allocated_since, beat->time);
    return {history.launches - history.stops, history.allocated_seconds()};
  }

  Ending run_trainer() {
    RunState& state = *run_->state;
    Transport& transport = *transport_;
    // Ranks on different CPUs may not have initialised alike.
    transport.gather_shards(state.model.sharding(), state.model.weights());
    std::optional<Position> committed;
    if (plan_->recovery.checkpoint) committed = plan_->recovery.checkpoint->manifest.position;
    const TimelineScope timeline(state.device.make_timeline());
    const SaveTarget target{files_,
                            directory_->store(),
                            directory_->path(),
                            [&] { return directory_->lost(); },
                            [&] { directory_->check_still_owner(); },
                            [&](const LiveProgress& live) { directory_->show(live); }};
    RunRecord record = plan_->record;
    record.class_axis = run_->trial.class_axis;
    const bool goes_on = committed && (plan_->resets & kAnyChange) == 0 && !plan_->recovery.rewound;
    std::unique_ptr<Checkpointer> checkpointer;
    std::unique_ptr<Trainer> trainer;
    ranks_.agree([&] {
      checkpointer = std::make_unique<Checkpointer>(ranks_, config(), target, state, record.text(),
                                                    committed, earlier_kills());
      trainer = std::make_unique<Trainer>(ranks_, transport, config(), plan_->data, target, state,
                                          *checkpointer, deadline_,
                                          goes_on ? plan_->history : LaunchHistory());
    });
    const Phase phase("training");
    is_training_ = true;
    try {
      return trainer->run();
    } catch (const AgreedError&) {
      abort_on_sticky_error();
      throw;
    } catch (const std::exception&) {
      abort_on_sticky_error();
      // Or freeing a GPU's memory would wait for transfers that no other rank joins.
      transport.abort();
      throw;
    }
  }

  ExitCode train() {
    ranks_.agree(stop_if_signalled);
    if (config().device == "auto" && !state().device.is_gpu() && ranks_.any(plan_->history.on_gpus))
      wait_for_gpus("there is none: " + list_gpus().why_none);
    ranks_.on_root([&] { prepare_directory(); });
    RunState& state = *run_->state;
    try {
      const Ending ending = run_trainer();
      if (ending.code == ExitCode::kFinished) {
        record_stop(state, "finished", ending.code, ending.reason);
        log::info("finished at step {} (--{})", state.progress.step, ending.reason);
      } else {
        record_stop(state, ending.reason, ending.code, "");
        log::info("stopped at step {} ({}). Run the same command again to go on",
                  state.progress.step, ending.reason);
      }
      return ending.code;
    } catch (const AgreedError& error) {
      record_stop(state, error.code() == ExitCode::kDiverged ? "diverged" : "error", error.code(),
                  error.what());
      throw;
    }
  }

  const World& world_;
  const Communicator& ranks_;
  const LoadData& load_;
  FileSystem& files_ = posix_file_system();
  /// Null in a dry run.
  std::unique_ptr<RunDirectory> directory_;
  const TrainConfig given_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<const RunPlan> plan_;
  std::unique_ptr<RestoredRun> run_;
  Allocation allocation_;
  bool is_training_ = false;
  std::optional<double> deadline_ = given_.time_limit;
};

}  // namespace

void check_ranks_agree(const Communicator& ranks, const TrainConfig& config) {
  const Json own = parse_json(json_text(settings_of(config)));
  const Json first = parse_json(ranks.broadcast(json_text(own)));
  ranks.agree([&] {
    if (config.ranks && *config.ranks != ranks.size()) {
      throw InputError(
          fmt::format("--ranks is {}, but the launcher started {}: give only one of them",
                      *config.ranks, ranks.size()));
    }
    for (const auto& item : own.items()) {
      const Json other = first.value(item.key(), Json());
      if (other == item.value()) continue;
      throw InputError(
          fmt::format("ranks were started with different settings: --{} is {} on rank 0 and {} on "
                      "rank {}. Give every rank the same command, config and working directory",
                      item.key(), setting_text(other), setting_text(item.value()), ranks.rank()));
    }
  });
}

ExitCode launch(const World& world, TrainConfig config) {
  return launch_with(world, std::move(config), [&](const DataRequest& request) {
    return load_run_data(world, request, stop_if_signalled);
  });
}

ExitCode launch_with(const World& world, TrainConfig config, const LoadData& load) {
  Launch steps(world, std::move(config), load);
  try {
    const ExitCode code = steps.run();
    steps.end_in_order(code);
    return code;
  } catch (const AgreedError& error) {
    steps.abort_on_sticky_error();
    const std::exception_ptr lost = error.code() == ExitCode::kRunDirectory
                                        ? nullptr
                                        : failure_of([&] { steps.check_still_owner(); });
    steps.end_in_order(lost ? ExitCode::kRunDirectory : error.code());
    if (lost) std::rethrow_exception(lost);
    throw;
  }
}

RunChecker::RunChecker() { log::silence(); }

bool RunChecker::is_finished(const TrainConfig& config) {
  check_run_directory_path(posix_file_system(), config.run_dir);
  // Only running a script would tell, and its limits may have been raised.
  if (config.is_script()) return false;
  // A login node has no GPU.
  const auto transport = open_transport(solo_.world, "cpu");
  const RunPlan plan =
      plan_run(solo_.world, transport->device(), config, [&](const DataRequest& wanted) {
        if (loaded_for_ == wanted) return data_;
        loaded_for_.reset();
        data_ = {};
        data_ = load_run_data(solo_.world, wanted, [] {});
        loaded_for_ = wanted;
        return data_;
      });
  return RestoredRun(solo_.world.all(), plan, *transport).finished;
}

}  // namespace stint
