#include "stint/train/launch.hpp"

#include <fmt/ranges.h>

#include "stint/base/log.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/config/options.hpp"
#include "stint/config/yaml.hpp"
#include "stint/device/cpu.hpp"
#include "stint/engine/weights_file.hpp"
#include "stint/train/lane_plan.hpp"
#include "stint/train/limits.hpp"
#include "stint/train/run_record.hpp"
#include "stint/train/trainer.hpp"

namespace stint {
namespace {

void stop_if_signalled() {
  note_progress();
  if (const uint64_t signal = StopReasons::of_signal()) {
    throw Error(fmt::format("stopped by {} during start-up. Run the same command again",
                            StopReasons::name(signal)),
                ExitCode::kRunAgain);
  }
}

/// The steps of one launch, in order. Until `train`, nothing but the lock is written.
class Launch {
 public:
  Launch(const World& world, TrainConfig config)
      : world_(world), ranks_(world.all()), config_(std::move(config)) {}

  ExitCode run() {
    log::info("start-up: libraries and MPI in {:.2f} s; {} on {}", process_seconds(),
              counted(ranks_.size(), "rank"), counted(world_.node_count(), "node"));
    timed("opening the run directory", &Launch::open_directory);
    timed("loading data", &Launch::load_data);
    timed("building the model", &Launch::build_model);
    timed(start_ ? "loading the checkpoint" : "initialising the weights", &Launch::restore);
    describe_plan();
    if (config_.dry_run) {
      if (ranks_.is_root()) fmt::print("{}", yaml_text(settings_of(config_)));
      return ExitCode::kFinished;
    }
    const Phase phase("preparing the run directory");
    ranks_.on_root([&] { directory_->repair(recovery_); });
    if (recovery_.checkpoint && run_is_finished(config_, *state_)) {
      log::info("the run is already finished (--{})", *limit_reached(config_, *state_));
      return ExitCode::kFinished;
    }
    return train();
  }

  void end_in_order() {
    if (directory_) directory_->end_in_order();
  }

 private:
  void timed(const char* name, void (Launch::*step)()) {
    const Phase phase(name);
    const Stopwatch stopwatch;
    ranks_.agree(stop_if_signalled);
    (this->*step)();
    log::info("start-up: {} took {:.2f} s", name, stopwatch.seconds());
  }

  void open_directory() {
    if (!config_.dry_run) directory_.emplace(ranks_, files_, config_, stop_if_signalled);
    recovery_ = recover_run(ranks_, files_, config_.run_dir);
    start_ = recovery_.checkpoint;
    if (start_ && !config_.resume.empty()) {
      log::info("--resume is passed over: the run directory has a checkpoint of its own");
    } else if (!config_.resume.empty() && config_.resume != config_.run_dir) {
      start_ = find_checkpoint(ranks_, files_, config_.resume);
    }
    if (start_) {
      const std::string text = share_checkpoint_text(ranks_, files_, *start_, kRunFile);
      ranks_.agree([&] { reading_checkpoint(*start_, [&] { saved_ = RunRecord::parse(text); }); });
    }
    settle_lanes_and_threads(world_, files_, start_ ? &saved_.settings : nullptr, config_);
  }

  void load_data() {
    data_ = load_run_data(world_, config_.data, target_kind_of(config_.loss), stop_if_signalled);
    config_.data = data_.resolved;
    if (config_.patience && data_.validation.size() == 0) {
      throw AgreedError("--patience needs validation data", ExitCode::kBadInput);
    }
  }

  void build_model() {
    const int64_t threads = config_.threads.value_or(1);
    record_ = {settings_of(config_), parse_json(data_.identity), init_weights_checksum(),
               parse_json(ranks_.from_root([&] { return json_text(describe_machine(threads)); }))};
    if (ranks_.any(record_.machine["processor"] != processor_kind())) {
      log::warn(
          "the ranks run on different kinds of processor, so another layout of the ranks may "
          "give other bits");
    }
    ranks_.agree([&] {
      if (start_) changed_ = check_resume(saved_, record_, config_.allow_change);
      configure_compute(static_cast<int>(threads));
      state_.emplace(config_, data_, ranks_);
    });
    if (start_ && record_.init_weights.empty()) record_.init_weights = saved_.init_weights;
  }

  /// A resume does not need the file, and only compares it if it is still there.
  std::string init_weights_checksum() const {
    return ranks_.from_root([&]() -> std::string {
      if (config_.init_weights.empty()) return "";
      if (std::filesystem::is_regular_file(config_.init_weights)) {
        return checksum_of(*files_.open(config_.init_weights));
      }
      if (start_) return "";
      throw InputError("--init-weights: there is no file " + config_.init_weights);
    });
  }

  void restore() {
    if (start_) {
      state_->load(ranks_, files_, *start_, changed_);
      phases().step = state_->progress.step;
      forget_best_if_absent();
    } else if (!config_.init_weights.empty()) {
      ranks_.agree([&] {
        try {
          load_weights(SafetensorsReader(files_, config_.init_weights),
                       state_->engine.state_dict());
        } catch (const Error& error) {
          throw InputError(fmt::format("--init-weights: {}", error.what()));
        }
      });
    }
    // Ranks on different processors may not have initialised alike.
    transport_->all_gather(state_->engine.weights());
  }

  void forget_best_if_absent() {
    const auto best = state_->best.get();
    if (!best) return;
    const Path path = Path(config_.run_dir) / kCheckpointsFolder / best->position.name();
    if (!ranks_.any(ranks_.is_root() && !files_.exists(path))) return;
    log::warn("the best checkpoint so far, {}, is not in this run directory: `best` starts afresh",
              best->position.name());
    state_->best.clear();
  }

  void describe_plan() const {
    log::info("data: {} training and {} validation samples of {}{}", data_.train.size(),
              data_.validation.size(), data_.info.input.text(),
              data_.info.classes > 0 ? fmt::format(", {} classes", data_.info.classes) : "");
    log::info("model: {} with {} parameters; {} loss; {}", config_.model.name,
              state_->engine.layout().parameters(), config_.loss, config_.optimizer.name);
    log::info("batch: {} of {} samples, {} per epoch, {} per rank",
              counted(config_.lanes(), "lane"), config_.batch_size,
              counted(state_->train_sampler.steps_per_epoch(), "step"),
              counted(config_.threads.value_or(1), "thread"));
    if (config_.optimizer.momentum != 0 && config_.optimizer.name != "sgd") {
      log::warn("--momentum has no effect on {}", config_.optimizer.name);
    }
    if (start_) {
      log::info("resuming from {}", start_->directory.string());
    } else {
      log::info("starting a new run in {}", config_.run_dir);
    }
  }

  void prepare_directory() {
    if (const Path stop = directory_->path() / kStopFile; files_.exists(stop)) {
      throw Error(fmt::format("not training while {} exists: remove it to go on", stop.string()),
                  ExitCode::kRunAgain);
    }
    directory_->check_usable(checkpoint_bytes(*state_));
    directory_->write_config(config_);
    state_->metrics.open(files_, directory_->path(), directory_->private_path());
  }

  void record_start() {
    const Json from = !start_ ? Json()
                              : Json(recovery_.checkpoint ? start_->manifest.position.name()
                                                          : start_->directory.string());
    state_->metrics.add_event({{"event", "start"},
                               {"step", state_->progress.step},
                               {"ranks", ranks_.size()},
                               {"lanes", config_.lanes()},
                               {"threads", config_.threads.value_or(1)},
                               {"resumed_from", from},
                               {"startup_seconds", process_seconds()},
                               {"time", unix_time()}});
  }

  void record_stop(const std::string& reason, ExitCode code, const std::string& detail) {
    state_->metrics.add_event({{"event", "stop"},
                               {"step", state_->progress.step},
                               {"reason", reason},
                               {"detail", detail},
                               {"exit_code", static_cast<int>(code)},
                               {"time", unix_time()}});
    try {
      state_->metrics.sync();
    } catch (const Error& error) {
      log::warn("the last records are missing from {}: {}", kMetricsFile, error.what());
    }
  }

  Ending run_trainer() {
    std::optional<Checkpointer> checkpointer;
    std::optional<Trainer> trainer;
    ranks_.agree([&] {
      checkpointer.emplace(ranks_, config_, *directory_, *state_, record_.text(),
                           recovery_.checkpoint
                               ? std::optional(recovery_.checkpoint->manifest.position)
                               : std::nullopt);
      trainer.emplace(ranks_, *transport_, config_, data_, *directory_, *state_, *checkpointer);
    });
    const Phase phase("training");
    return trainer->run();
  }

  ExitCode train() {
    ranks_.agree(stop_if_signalled);
    ranks_.on_root([&] { prepare_directory(); });
    record_start();
    try {
      const Ending ending = run_trainer();
      const int64_t step = state_->progress.step;
      if (ending.code == ExitCode::kFinished) {
        record_stop("finished", ending.code, ending.reason);
        log::info("finished at step {} (--{})", step, ending.reason);
      } else {
        record_stop(ending.reason, ending.code, "");
        log::info("stopped at step {} ({}). Run the same command again to go on", step,
                  ending.reason);
      }
      return ending.code;
    } catch (const AgreedError& error) {
      record_stop(error.code() == ExitCode::kDiverged ? "diverged" : "error", error.code(),
                  error.what());
      throw;
    }
  }

  const World& world_;
  const Communicator& ranks_;
  TrainConfig config_;
  FileSystem& files_ = posix_file_system();
  std::unique_ptr<Transport> transport_ = make_mpi_transport(ranks_);

  std::optional<RunDirectory> directory_;
  Recovery recovery_;
  /// From the run directory, or from `--resume`.
  std::optional<Checkpoint> start_;
  RunRecord saved_;
  RunRecord record_;
  std::set<std::string> changed_;
  RunData data_;
  std::optional<RunState> state_;
};

}  // namespace

ExitCode launch(const World& world, TrainConfig config) {
  Launch steps(world, std::move(config));
  try {
    const ExitCode code = steps.run();
    steps.end_in_order();
    return code;
  } catch (const AgreedError&) {
    steps.end_in_order();
    throw;
  }
}

}  // namespace stint
