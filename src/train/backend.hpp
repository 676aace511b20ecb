#pragma once

#include <functional>
#include <map>
#include <memory>

#include "comm/lane_sum.hpp"
#include "comm/transport.hpp"
#include "data/device_loader.hpp"
#include "optim/flat_layout.hpp"
#include "train/hooks.hpp"
#include "train/train_config.hpp"

namespace stint {

/// One name of a model's tensor.
struct ModelTensor {
  enum class Role {
    /// A float32 parameter.
    kTrained,
    /// A buffer that training changes, of float32 or int64.
    kBuffer,
    kFrozen,
    kConstant,
  };

  /// PyTorch's name for it.
  std::string name;
  TensorSpec spec;
  Role role = Role::kTrained;
  /// Whether a `state_dict` has it.
  bool listed = true;
  /// The place of an earlier name of the same tensor.
  std::optional<size_t> tied_to = std::nullopt;
  /// Frozen and constant tensors stay in the back end's own memory on the device, which is this.
  std::byte* own_memory = nullptr;
  /// A constant that need not be finite, and that a file of weights may lack.
  bool fixed = false;
};

/// On the device.
struct ScorePlace {
  kernels::Score* score;
  /// Raised if the loss is NaN or infinite.
  uint64_t* not_finite;
  /// To add to: `Backend::counted_classes` of them. Null if no metric needs them.
  kernels::ClassCounts* classes = nullptr;
};

/// What one forward pass is given beside its batch.
struct LaneContext {
  /// Seeds every random number of the lane.
  uint64_t key;
  bool training;
  ScorePlace score;
  /// If set, batch norms take in the lanes that the other ranks run at the same time.
  Transport* synced_norms = nullptr;
};

/// Where a backward pass puts its results.
struct GradientOutput {
  /// On the device, and laid out like the weights. Every parameter's part must be written.
  std::span<float> gradient;
  /// Set for each parameter that the loss depends on, in the order of the layout.
  std::vector<bool>& used;
  /// If it is set, call it whenever more of the gradient, from the end, is final. Optional.
  const Ready& ready;
};

/// One of a model's outputs for a batch, on the host, as float32 or int64.
struct Prediction {
  std::string name;
  TensorSpec row;
  std::string values;
  /// Whether it is known to be scores before a softmax or a sigmoid.
  bool is_logits = false;
};

/// What a back end has found out by trying its model.
struct Trial {
  /// For `--new-head`: a weight of each layer that feeds the loss directly.
  std::vector<std::string> heads = {};
  /// "first" or "last", if it had to be guessed.
  std::string class_axis = {};
  /// Its guesses, for the log.
  std::vector<std::string> notes = {};
  /// Where a run of format 1 that goes on gets another result than it had.
  std::vector<std::string> upgrades = {};
};

/// What a back end has found out about a language model.
struct Language {
  /// Tokens must be below this. 0 if it is not known.
  int64_t vocabulary = 0;
  /// Whether the loss's count is one of tokens.
  bool counts_tokens = false;
  /// Whether a loss of the model's own is a plain cross-entropy over tokens, which has a
  /// perplexity.
  bool has_training_perplexity = false;
  bool has_validation_perplexity = false;
};

/// Runs one model and its loss, one lane at a time, on memory that the core owns. A lane's result
/// must follow from the weights, the buffers, the batch and the key alone. Only the main thread
/// calls it. It gives the device its work without waiting, and communicates only for synced norms.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const std::vector<ModelTensor>& tensors() const = 0;
  /// `places` has an address on the device for the first name of each trained tensor and buffer,
  /// and null for all others. It writes the initial values there, and computes on that memory from
  /// then on. The trained ones lie in `weights` as `layout` says.
  virtual void bind(const std::vector<void*>& places, const FlatLayout& layout,
                    std::span<float> weights) = 0;

  /// Call it after writing to the `own_memory` of any tensor.
  virtual void take_loaded_tensors() {}

  /// Tries the model on a few samples, before any other use of it. It may change the buffers, and
  /// waits for the device. Throws InputError for a model that would give a wrong result.
  virtual Trial examine(const DeviceBatch& /*batch*/) { return {}; }

  /// Computes the loss's sum divided by the samples, which is its mean unless targets are left out,
  /// and writes the score. It may change the buffers, and nothing else.
  virtual void forward(const DeviceBatch& batch, const LaneContext& lane) = 0;
  /// The gradient of `factor` times the last training `forward`'s loss. With no `output` it is
  /// dropped.
  virtual void backward(double factor, const GradientOutput* output) = 0;

  /// The outputs that have a row for each sample, of which the main one is named "outputs". It
  /// waits for the device.
  virtual std::vector<Prediction> predict(const DeviceBatch& /*batch*/, uint64_t /*key*/) {
    return {};
  }
  /// Throws InputError, naming the row, for an input that the model cannot take.
  virtual void check(const Batch& /*batch*/) const {}
  /// Whether only running the model can show that it fits the data and the loss.
  virtual bool needs_dry_run() const { return true; }
  /// How many classes its outputs tell apart, once it is examined. 0 if they are no classes.
  virtual int64_t counted_classes() const { return 0; }

  /// It is the same on all ranks, and final once the run has begun.
  virtual Language language() const { return {}; }

  /// The names of `Score::own`, once it has run.
  virtual std::vector<std::string> own_metrics(bool /*training*/) const { return {}; }
  /// Joins the collectives of another rank's forward and backward pass, and adds nothing to them.
  virtual void join_collectives(Transport& /*synced_norms*/) {}

  /// Null unless it runs a script.
  virtual Hooks* hooks() { return nullptr; }
};

enum class Use {
  kTrain,
  kEvaluate,
  kPredict,
  /// The batches have zeros in place of targets.
  kPredictWithoutTargets,
};

struct BackendRequest {
  const TrainConfig& config;
  const Schema& schema;
  Device& device;
  bool validates;
  Use use = Use::kTrain;
  /// What an earlier launch has guessed, or empty.
  std::string class_axis = {};
};

/// What a back end offers before there is a model. Each function throws InputError for bad input.
struct BackendSpec {
  /// With the version that is loaded, as in "libtorch 2.11.0".
  std::string name;
  /// Initialises the model from `--seed`.
  std::function<std::unique_ptr<Backend>(const BackendRequest&)> create;
  /// What `--model` may be, other than a file.
  std::function<std::vector<std::string>()> model_names;

  /// Checks `--model-config`, and returns it typed and with the defaults filled in.
  std::function<std::string(const ModelConfig&)> resolve_options = &ModelConfig::options;
  /// Of what a model file computes, but not of the weights that it starts from.
  std::function<std::string(const Path&)> model_file_digest = nullptr;
  /// The versions of other libraries that decide the bits on this device.
  std::function<std::map<std::string, std::string>(const Device&)> libraries = nullptr;
  /// For the selftest: `a` times the transpose of `b`, which both have rows of `depth` values, as a
  /// linear layer computes it on this many threads. It blocks.
  std::function<std::vector<float>(Device&, const std::vector<float>& a,
                                   const std::vector<float>& b, int64_t depth, int64_t threads)>
      multiply = nullptr;
  /// Texts that stand for settings which a script gives as objects, by the settings' names.
  std::function<Json()> objects = nullptr;
};

/// The process's back end. It is set before any flag is read, and stays empty in a command that
/// computes nothing.
std::optional<BackendSpec>& registered_backend();
/// Throws if there is none.
const BackendSpec& backend_spec();

}  // namespace stint
