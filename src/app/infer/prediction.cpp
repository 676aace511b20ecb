#include <bit>
#include <cmath>

#include "app/infer/inference.hpp"
#include "app/infer/prediction_draft.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "checkpoint/store.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/options.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// Each rank takes consecutive batches, so that a streamed block is seldom read by two ranks.
constexpr int64_t kBatchesPerRound = 4;

/// Changes with anything that changes the outputs.
std::string identity_of(const Inference& inference) {
  const TrainConfig& config = inference.config();
  FileSystem& files = posix_file_system();
  const Path& weights = inference.plan().weights_file;
  Json parts = Json::array({WeightFiles(weights).checksum()});
  if (inference.plan().start && !inference.model().unlisted_state().empty())
    parts.push_back(checksum_of(*files.open(weights.parent_path() / kBuffersFile)));
  const Json settings = settings_of(config);
  for (const char* name : {"model-config", "batch-size", "precision", "tf32", "transforms",
                           "val-transforms", "channels", "seed", "split-seed", "split-by",
                           "val-fraction", "fill", "raw-values", "class-names", "target-transform"})
    parts.push_back(settings[name]);
  for (const std::string& model : {config.model.name, config.model.eval_file})
    parts.push_back(is_model_file(model) ? backend_spec().model_file_digest(model) : model);
  const Json data = parse_json(inference.plan().data.identity);
  for (const char* side : {"training", "validation"}) parts.push_back(data.value(side, Json()));
  return checksum_of(bytes_of(json_text(parts)));
}

/// The run directory that a checkpoint lies in, or else the checkpoint itself.
std::string run_of(const Path& checkpoint) {
  const Path real = real_path(checkpoint);
  return real.parent_path().filename() == kCheckpointsFolder ? real.parent_path().parent_path()
                                                             : real;
}

/// A skipped image gets NaN, or -1.
std::string blank_row(const TensorSpec& row) {
  const auto nan = std::bit_cast<std::array<char, sizeof(float)>>(NAN);
  std::string bytes(row.bytes(), '\xFF');
  for (size_t i = 0; row.dtype == DType::kFloat32 && i < bytes.size(); ++i)
    bytes[i] = nan[i % nan.size()];
  return bytes;
}

class Predictor {
 public:
  Predictor(const World& world, const InferenceRequest& request, Path output)
      : ranks_(world.all()),
        inference_(world, request),
        config_(inference_.config()),
        dataset_(inference_.dataset()),
        output_(std::move(output)),
        sampler_({dataset_.size(), config_.batch_size, kBatchesPerRound * ranks_.size()}),
        own_(deal(sampler_.config().lanes, ranks_.size(), ranks_.rank())),
        loader_(inference_.transport().device(), dataset_, config_.batch_size,
                static_cast<int>(config_.num_workers)) {}

  void run() {
    ranks_.agree([&] { find_columns(); });
    ranks_.agree_patiently([&] {
      if (ranks_.is_root())
        draft_.emplace(output_, identity_of(inference_), layout(), table(), stop_if_signalled);
    });
    const int64_t first = ranks_.min(draft_ ? draft_->rows_done() : INT64_MAX);
    if (first > 0 && first < dataset_.size()) log::info("going on from sample {}", first);
    sampler_.restore({{"epoch", 0}, {"position", first}});
    if (!sampler_.exhausted()) loader_.start(sampler_, own_);
    StopWatcher watcher(posix_file_system(), {}, config_.time_limit);
    watcher.start(process_seconds());
    for (int64_t rounds = 1; !sampler_.exhausted(); ++rounds) {
      run_round();
      uint64_t reasons = watcher.poll(process_seconds(), 1);
      if (config_.stop_after_steps == rounds) reasons |= StopReasons::kStepLimit;
      stop_together(ranks_, sampler_.exhausted() ? 0 : reasons, [&] {
        on_draft([&](PredictionDraft& draft) { draft.save(sampler_.position()); });
      });
    }
    on_draft([](PredictionDraft& draft) { draft.publish(); });
    inference_.transport().close();
    log::info("{} has the outputs for {}", output_.string(), counted(dataset_.size(), "sample"));
  }

 private:
  void on_draft(const std::function<void(PredictionDraft&)>& work) {
    const Phase phase("writing predictions");
    ranks_.agree([&] {
      if (draft_) work(*draft_);
    });
  }

  /// Every rank learns the outputs' names and shapes by running the first batch.
  void find_columns() {
    loader_.start(Sampler({dataset_.size(), config_.batch_size, 1}), {0, 1});
    for (int64_t left = dataset_.size(); left > 0 && columns_.empty(); left -= config_.batch_size) {
      inference_.run_lanes(loader_, {0, 1}, [&](int64_t, const DeviceBatch& batch, uint64_t key) {
        for (const Prediction& item : inference_.model().predict(batch, key)) {
          columns_.push_back({item.name, item.row});
          has_logits_ |= item.is_logits;
        }
      });
    }
    loader_.stop();
    if (columns_.empty()) throw InputError("the model gives no output with a row for each sample");
  }

  RowFileLayout layout() const {
    RowFileLayout result{dataset_.size(), columns_};
    const RunPlan& plan = inference_.plan();
    result.run = plan.start ? run_of(plan.start->directory) : plan.weights_file.string();
    if (plan.start) result.step = plan.start->manifest.position.step;
    if (std::vector<std::string> names = class_names(); !names.empty())
      result.texts["class_names"] = std::move(names);
    if (!dataset_.source->schema().has_images && inference_.plan().uses_all_data) return result;
    for (int64_t i = 0; i < dataset_.size(); ++i) {
      if (dataset_.source->schema().has_images)
        result.texts["names"].push_back(dataset_.source->name_of(dataset_.row(i)));
      if (!inference_.plan().uses_all_data) result.source_rows.push_back(dataset_.row(i));
    }
    return result;
  }

  std::vector<std::string> class_names() const {
    if (!config_.data.class_names.empty()) return config_.data.class_names;
    const Json& saved = inference_.plan().saved.data;
    return saved.value("class_names",
                       saved.value("/guesses/class_list"_json_pointer, std::vector<std::string>()));
  }

  /// Nothing for an HDF5 file.
  std::optional<Scores> table() const {
    if (lower_case(output_.extension().string()) != ".csv") return std::nullopt;
    const Objective& objective = objective_of(config_.loss);
    if (objective.range) return Scores::kBinary;
    const bool has_label = inference_.plan().data.schema.target() == TensorSpec{DType::kInt64, {}};
    return has_label && (!objective.is_models_own() || has_logits_) ? Scores::kClasses
                                                                    : Scores::kValues;
  }

  Range rows_of(Range lanes) const {
    const int64_t start = sampler_.position();
    return intersect(
        {start + (lanes.begin * config_.batch_size), start + (lanes.end * config_.batch_size)},
        {0, dataset_.size()});
  }

  /// Fills this rank's rows of each column, which lie one after another in `bytes`.
  void place(int64_t lane, const Batch& batch, const std::vector<Prediction>& outputs,
             std::string& bytes) const {
    const auto fits = [](const Prediction& a, const RowColumn& b) {
      return a.name == b.name && a.row == b.row;
    };
    if (!std::ranges::equal(outputs, columns_, fits))
      throw InputError("the model gives other outputs or shapes than for its first batch");
    const Range own = rows_of(own_);
    int64_t start = 0;
    for (const Prediction& output : outputs) {
      const int64_t width = output.row.bytes();
      int64_t index = rows_of({lane, lane + 1}).begin;
      for (int64_t sample = 0; sample < batch.samples; ++sample, ++index) {
        while (dataset_.row(index) != batch.rows[sample]) ++index;
        bytes.replace(start + ((index - own.begin) * width), width, output.values, sample * width,
                      width);
      }
      start += own.size() * width;
    }
  }

  void run_round() {
    std::string bytes;
    for (const RowColumn& column : columns_) {
      const std::string blank = blank_row(column.row);
      for (int64_t row = 0; row < rows_of(own_).size(); ++row) bytes += blank;
    }
    inference_.run_round(loader_, intersect(own_, {0, sampler_.active_lanes()}),
                         [&](int64_t lane, const DeviceBatch& batch, uint64_t key) {
                           place(lane, batch.host, inference_.model().predict(batch, key), bytes);
                         });
    std::exception_ptr failure;
    ranks_.collect(bytes, [&](int rank, std::string_view theirs) {
      const Range rows = rows_of(deal(sampler_.config().lanes, ranks_.size(), rank));
      if (draft_ && !failure) failure = failure_of([&] { draft_->write(rows, bytes_of(theirs)); });
    });
    ranks_.agree_on(failure);
    sampler_.advance();
    on_draft(
        [&](PredictionDraft& draft) { draft.save_if_due(sampler_.position(), config_.save_time); });
    inference_.show_progress(sampler_);
  }

  const Communicator& ranks_;
  Inference inference_;
  const TrainConfig& config_;
  const Dataset& dataset_;
  Path output_;
  Sampler sampler_;
  Range own_;
  DeviceLoader loader_;
  std::vector<RowColumn> columns_;
  bool has_logits_ = false;
  /// Only on rank 0.
  std::optional<PredictionDraft> draft_;
};

}  // namespace

void predict(const World& world, const InferenceRequest& request, const Path& output) {
  const std::string extension = lower_case(output.extension().string());
  for (const char* other : {".json", ".jsonl", ".npy", ".npz", ".parquet", ".pkl", ".pt", ".pth",
                            ".safetensors", ".tsv", ".txt", ".xlsx", ".gz"}) {
    if (extension == other)
      throw AgreedError("-o must name an HDF5 file or a .csv, and not a " + extension,
                        ExitCode::kBadInput);
  }
  Predictor(world, request, output).run();
}

}  // namespace stint
