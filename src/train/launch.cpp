#include "stint/train/launch.hpp"

#include <thread>

#include "stint/base/log.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/comm/gpu_choice.hpp"
#include "stint/config/options.hpp"
#include "stint/config/yaml.hpp"
#include "stint/preempt/launch_counter.hpp"
#include "stint/preempt/slurm.hpp"
#include "stint/train/launch_log.hpp"
#include "stint/train/limits.hpp"
#include "stint/train/model_files.hpp"
#include "stint/train/trainer.hpp"

namespace stint {
namespace {

/// The steps of one launch, in order. Until the run is set up, nothing but the lock is written.
class Launch {
 public:
  Launch(const World& world, TrainConfig config)
      : world_(world), ranks_(world.all()), run_(world, files_, std::move(config)) {}

  ExitCode run() {
    set_up();
    if (!directory_) {
      if (ranks_.is_root()) fmt::print("{}", yaml_text(settings_of(config_)));
      return ExitCode::kFinished;
    }
    const Phase phase("preparing the run directory");
    ranks_.on_root([&] { directory_->repair(run_.recovery); });
    return run_.finished() ? confirm_finished() : train();
  }

  void end_in_order() {
    if (directory_) directory_->end_in_order();
    if (Transport* transport = run_.transport()) transport->close();
  }

  /// Ends the job if this rank's GPU has an error that breaks every later call. The ranks cannot
  /// agree on it, and whatever was thrown is only a consequence.
  void abort_on_sticky_error() const {
    const Transport* transport = run_.transport();
    const auto error = transport != nullptr ? transport->device().sticky_error() : std::nullopt;
    if (!error) return;
    const std::string reason = fmt::format("{}, {}", place_in_run(), error->what());
    if (error->code() == ExitCode::kRunAgain || !directory_ ||
        record_lasting_failure(files_, directory_->path(), reason)) {
      log::write(log::Level::kError, reason);
    } else {
      // The rank that speaks ends the job.
      std::this_thread::sleep_for(std::chrono::seconds(5));
    }
    world_.abort(error->code());
  }

 private:
  std::string place_in_run() const {
    if (!is_training_) return "in the trial at the start";
    const int64_t step = run_.state().progress.step;
    return epoch_needs_closing(config_, run_.state())
               ? fmt::format("in the validation after step {}", step)
               : fmt::format("in step {}", step + 1);
  }

  /// A node that has lost its GPUs is the cluster's failure. On CPUs the run would crawl, and would
  /// get other bits.
  [[noreturn]] static void wait_for_gpus(const std::string& problem) {
    throw AgreedError(
        fmt::format("this run trains on GPUs, but {}. Run the same command where there "
                    "are some, or give --device cpu to go on without them",
                    problem),
        ExitCode::kRunAgain);
  }

  void open_device() {
    try {
      run_.open_device(config_.device);
    } catch (const MissingGpu& missing) {
      ranks_.on_root([&] { run_.history = LaunchHistory::read(files_, config_.run_dir); });
      if (ranks_.any(run_.history.on_gpus)) wait_for_gpus(missing.what());
      throw;
    }
  }

  void timed(const char* name, const std::function<void()>& step) {
    const Phase phase(name);
    const Stopwatch stopwatch;
    ranks_.agree(stop_if_signalled);
    step();
    log::info("start-up: {} took {:.2f} s", name, stopwatch.seconds());
  }

  void set_up() {
    log::info("start-up: libraries and MPI in {:.2f} s; {} on {}", process_seconds(),
              counted(ranks_.size(), "rank"), counted(world_.node_count(), "node"));
    timed("opening the device", [&] { open_device(); });
    timed("opening the run directory", [&] {
      ranks_.agree_patiently([&] {
        if (ranks_.is_root()) learn_allocation();
      });
      ranks_.on_root([&] { check_run_directory_path(files_, config_.run_dir); });
      if (!config_.dry_run) {
        directory_ =
            std::make_unique<RunDirectory>(ranks_, files_, config_, allocation_, stop_if_signalled);
      }
      run_.find_start();
    });
    timed("loading data", [&] {
      DataRequest request = run_.data_request();
      if (directory_) request.index_folder = directory_->path() / "index";
      run_.take_data(load_run_data(world_, request, stop_if_signalled));
    });
    timed("building the model", [&] { run_.build_model(); });
    timed(run_.start ? "loading the checkpoint" : "initialising the weights",
          [&] { run_.restore(); });
    run_.describe();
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
    if (run_.history.launches == 0 && files_.exists(path) && files_.open(path)->size() > 0) {
      directory_->store().make_way(kMetricsFile);
    }
    run_.state().metrics.open(files_, directory_->path(), directory_->private_path(),
                              keep_provisional);
    run_.state().metrics.mirror_to_tensorboard(config_.log_dir);
    record_start(run_, ranks_.size(), allocation_, *directory_);
  }

  /// Changes nothing, unless the launch that reached the limit did not live to say so.
  ExitCode confirm_finished() {
    const std::string limit(limit_reached(config_, run_.state()).value_or(""));
    ranks_.on_root([&] {
      if (run_.history.finished()) return;
      open_metrics(/*keep_provisional=*/true);
      record_stop(run_.state(), "finished", ExitCode::kFinished, limit);
    });
    log::info("the run is already finished (--{})", limit);
    return ExitCode::kFinished;
  }

  void prepare_directory() {
    if (const Path stop = directory_->path() / kStopFile; files_.exists(stop)) {
      throw Error(fmt::format("not training while {} exists: remove it to go on", stop.string()),
                  ExitCode::kRunAgain);
    }
    directory_->check_usable(checkpoint_bytes(run_.state()));
    if (run_.former_best) {
      directory_->store().keep_for_good(*run_.former_best, "The best before the measure changed.");
    }
    copy_model_files(files_, directory_->store(), config_, run_.has_new_graph());
    directory_->write_config(config_);
    open_metrics(/*keep_provisional=*/false);
  }

  SaveTimer::Kills earlier_kills() const {
    LaunchHistory history = run_.history;
    if (const auto beat = directory_->predecessor())
      history.note_alive(beat->allocated_since, beat->time);
    return {history.launches - history.stops, history.allocated_seconds()};
  }

  Ending run_trainer() {
    RunState& state = run_.state();
    Transport& transport = *run_.transport();
    // Ranks on different processors may not have initialised alike.
    transport.gather_shards(state.engine.sharding(), state.engine.weights());
    std::optional<Position> committed;
    if (run_.recovery.checkpoint) committed = run_.recovery.checkpoint->manifest.position;
    const TimelineScope timeline(state.device.make_timeline());
    std::unique_ptr<Checkpointer> checkpointer;
    std::unique_ptr<Trainer> trainer;
    ranks_.agree([&] {
      checkpointer = std::make_unique<Checkpointer>(ranks_, config_, *directory_, state,
                                                    run_.record.text(), committed, earlier_kills());
      trainer = std::make_unique<Trainer>(ranks_, transport, config_, run_.data, *directory_, state,
                                          *checkpointer, deadline_);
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
    if (config_.device == "auto" && !run_.state().device.is_gpu() &&
        ranks_.any(run_.history.on_gpus))
      wait_for_gpus("there is none: " + list_gpus().why_none);
    ranks_.on_root([&] { prepare_directory(); });
    RunState& state = run_.state();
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
  FileSystem& files_ = posix_file_system();
  /// Null in a dry run.
  std::unique_ptr<RunDirectory> directory_;
  RunSetup run_;
  const TrainConfig& config_ = run_.config;
  Allocation allocation_;
  bool is_training_ = false;
  std::optional<double> deadline_ = config_.time_limit;
};

}  // namespace

ExitCode launch(const World& world, TrainConfig config) {
  Launch steps(world, std::move(config));
  try {
    const ExitCode code = steps.run();
    steps.end_in_order();
    return code;
  } catch (const AgreedError&) {
    steps.abort_on_sticky_error();
    steps.end_in_order();
    throw;
  }
}

RunChecker::RunChecker() { log::silence(); }

bool RunChecker::is_finished(const TrainConfig& config) {
  FileSystem& files = posix_file_system();
  check_run_directory_path(files, config.run_dir);
  RunSetup run(solo_.world, files, config);
  // A login node has no GPU.
  run.open_device("cpu");
  run.find_start();
  if (const DataRequest wanted = run.data_request(); loaded_for_ != wanted) {
    loaded_for_.reset();
    data_ = {};
    data_ = load_run_data(solo_.world, wanted, [] {});
    loaded_for_ = wanted;
  }
  run.take_data(data_);
  run.build_model();
  run.restore();
  return run.finished();
}

}  // namespace stint
