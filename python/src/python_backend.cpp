#include "python_backend.hpp"

#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/time_spent.hpp"
#include "data.hpp"
#include "device/cpu.hpp"
#include "run/options.hpp"

namespace stint {
namespace {

/// Forwards each call to the session, and keeps no state of its own but views.
class PythonBackend final : public Backend, public Hooks {
 public:
  PythonBackend(nb::handle session, const BackendRequest& request)
      : session_(session),
        device_(request.device),
        threads_(static_cast<int>(request.config.threads.value_or(1))) {
    call([&] {
      const nb::object described =
          session_.attr("open")(to_python(settings_of(request.config)), device_.gpu_index());
      for (const Json& item : from_python(described)) {
        const DType dtype = item[1] == "counter" ? DType::kInt64 : DType::kFloat32;
        tensors_.push_back(
            {item[0],
             {dtype, item[2].get<Shape>()},
             item[1] == "trained" ? ModelTensor::Role::kTrained : ModelTensor::Role::kBuffer});
      }
      takes_gradient_ = nb::cast<bool>(session_.attr("takes_gradient"));
    });
  }

  ~PythonBackend() override {
    failure_of([&] { call([&] { session_.attr("release")(); }); });
  }

  PythonBackend(const PythonBackend&) = delete;
  PythonBackend& operator=(const PythonBackend&) = delete;

  const std::vector<ModelTensor>& tensors() const override { return tensors_; }
  bool needs_dry_run() const override { return false; }
  Language language() const override { return language_; }
  Hooks* hooks() override { return this; }

  void bind(const std::vector<void*>& places, const FlatLayout& layout,
            std::span<float> weights) override {
    call([&] {
      nb::list views;
      for (size_t i = 0; i < places.size(); ++i) {
        const auto size = static_cast<size_t>(element_count(tensors_[i].spec.shape));
        views.append(tensors_[i].spec.dtype == DType::kInt64
                         ? view_of(std::span(static_cast<int64_t*>(places[i]), size), device_)
                         : view_of(std::span(static_cast<float*>(places[i]), size), device_));
      }
      std::vector<int64_t> offsets;
      for (const Segment& segment : layout.segments()) offsets.push_back(segment.elements.begin);
      session_.attr("bind")(views, offsets, shared_view(weights), layout.statistics().begin);
    });
  }

  void forward(const DeviceBatch& batch, const LaneContext& lane) override {
    {
      const ScopedTimer timer(Activity::kData);
      call([&] { session_.attr("fetch")(lane.training); });
    }
    kernels::FoldScore fold{nullptr, 0, 0, 1, lane.score.score, lane.score.not_finite};
    call([&] {
      const auto [pair, samples] = nb::cast<std::tuple<uintptr_t, int64_t>>(
          session_.attr("forward")(lane.key, lane.training));
      fold.own = reinterpret_cast<const double*>(at_address(pair));
      fold.samples = samples;
    });
    planned_samples_ = batch.host.samples;
    device_.run(fold);
  }

  void backward(double factor, const GradientOutput* output) override {
    call([&] {
      const nb::object ready =
          output->ready ? nb::cpp_function([output](int64_t first) { output->ready(first); })
                        : nb::none();
      const nb::object used = session_.attr("backward")(
          factor / static_cast<double>(planned_samples_), gradient_view(output->gradient), ready);
      for (const nb::handle place : used) output->used[nb::cast<size_t>(place)] = true;
    });
  }

  void share(const Buffer<float>& buffer) override { shared_[buffer.data()] = buffer.shared(); }

  std::optional<double> begin(const Beginning& from) override {
    std::optional<double> count;
    const auto resets = [&](Reset reset) { return (from.resets & reset) != 0; };
    Json files = Json::object();
    for (const std::string& name : from.files)
      files[name] = readable_path(from.checkpoint / name).string();
    const Json facts{{"checkpoint", files},
                     {"step", from.step},
                     {"epoch", from.epoch},
                     {"scheduled_steps", from.scheduled_steps},
                     {"last_step", from.last_step},
                     {"is_finished", from.is_finished},
                     {"new_optimizer", resets(kOptimizerState)},
                     {"new_schedule", resets(kSchedule)},
                     {"new_validation", resets(kScores) || resets(kValidationPass)}};
    call([&] {
      const nb::object average = from.average.empty() ? nb::none() : view_of(from.average, device_);
      count = nb::cast<std::optional<double>>(session_.attr("begin")(to_python(facts), average));
      const Json found = from_python(session_.attr("language"));
      language_ = {0, found["counts_tokens"], found["training"], found["validation"]};
    });
    return count;
  }

  std::vector<Payload> files() override {
    using Piece = std::tuple<std::string, uintptr_t, int64_t, bool>;
    std::vector<Payload> payloads;
    call([&] {
      for (const nb::handle file : session_.attr("files")()) {
        const auto [name, header, pieces] =
            nb::cast<std::tuple<std::string, nb::bytes, std::vector<Piece>>>(file);
        Payload& payload = payloads.emplace_back(name, std::string(header.c_str(), header.size()),
                                                 std::vector<TensorRef>(), true);
        for (const auto& [own_name, address, bytes, must_be_finite] : pieces)
          payload.tensors.push_back({own_name,
                                     {must_be_finite ? DType::kFloat32 : DType::kUInt8, {}},
                                     {at_address(address), static_cast<size_t>(bytes)}});
      }
    });
    return payloads;
  }

  void start_loading(bool training, const Sampler& from, Range lanes, int64_t step) override {
    agreed(
        [&] { session_.attr("start_loading")(training, LanePlan{from, lanes, step, training}); });
  }

  const ParameterGroups* groups(double& lr) override {
    using Group = std::tuple<std::string, double, double, double, double, double, double>;
    bool has_groups = false;
    call([&] {
      const nb::object answer = session_.attr("groups")(lr);
      has_groups = !answer.is_none();
      if (!has_groups) return;
      if (groups_.group_of.empty())
        groups_.group_of = nb::cast<std::vector<int>>(session_.attr("group_of"));
      groups_.groups.clear();
      for (const auto& [name, rate, decay, eps, momentum, first, second] :
           nb::cast<std::vector<Group>>(answer))
        groups_.groups.push_back({{name, decay, eps, false, momentum, {first, second}}, rate});
      lr = groups_.groups.front().lr;
    });
    return has_groups ? &groups_ : nullptr;
  }

  bool takes_gradient() const override { return takes_gradient_; }

  void before_update(std::span<float> gradient, double factor, std::vector<bool>& used) override {
    agreed([&] {
      used = nb::cast<std::vector<bool>>(
          session_.attr("before_update")(gradient_view(gradient), factor, used));
    });
  }

  void after_update(double* gradient_norm, Transport& transport,
                    std::span<float> weights) override {
    std::vector<std::tuple<int, int64_t, int64_t>> owned;
    agreed([&] {
      const nb::object norm =
          gradient_norm != nullptr ? view_of(std::span(gradient_norm, 1), device_) : nb::none();
      owned = nb::cast<decltype(owned)>(session_.attr("after_update")(norm));
    });
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (const auto& [owner, begin, end] : owned) {
      const std::span<float> values = part_of(weights, {begin, end});
      if (owner != transport.rank()) receives.push_back({owner, values});
      for (int peer = 0; owner == transport.rank() && peer < transport.size(); ++peer) {
        if (peer != owner) sends.push_back({peer, values});
      }
    }
    transport.start_exchange(sends, receives);
    transport.finish();
  }

  void end_round(bool training, bool counts) override {
    call([&] { session_.attr("end_round")(training, counts); });
  }

  EpochMetrics metrics(Pass pass) override {
    EpochMetrics values;
    call([&] { values = metrics_from(session_.attr("metrics")(static_cast<int>(pass))); });
    return values;
  }

  void forget(Pass pass) override {
    call([&] { session_.attr("forget")(static_cast<int>(pass)); });
  }

  Reply notify(const char* event, int64_t step, int64_t epoch, const Json& record) override {
    Reply reply;
    call([&] {
      const auto answer =
          nb::cast<nb::tuple>(session_.attr("notify")(event, step, epoch, to_python(record)));
      reply = {nb::cast<bool>(answer[0]), metrics_from(answer[1])};
    });
    return reply;
  }

 private:
  void call(const std::function<void()>& work) const { in_python(session_, work); }

  void agreed(const std::function<void()>& work) const {
    python_world().all().agree([&] { call(work); });
  }

  static EpochMetrics metrics_from(nb::handle values) {
    EpochMetrics metrics;
    for (const auto [name, value] : nb::borrow<nb::dict>(values))
      metrics[nb::cast<std::string>(name)] = nb::cast<double>(value);
    return metrics;
  }

  nb::object shared_view(std::span<float> values) const {
    using Owner = std::shared_ptr<void>;
    const nb::capsule owner(new Owner(shared_.at(values.data())),
                            [](void* own) noexcept { delete static_cast<Owner*>(own); });
    return view_of(values, device_, owner);
  }

  /// The lane tree has only a few buffers, so Python is shown each once, and then its number.
  size_t gradient_view(std::span<float> gradient) {
    const auto known = std::ranges::find(gradients_, gradient.data());
    if (known != gradients_.end()) return known - gradients_.begin();
    session_.attr("add_gradient_buffer")(shared_view(gradient));
    gradients_.push_back(gradient.data());
    return gradients_.size() - 1;
  }

  nb::handle session_;
  Device& device_;
  ComputeThreads threads_;
  std::vector<ModelTensor> tensors_;
  std::map<const float*, std::shared_ptr<void>> shared_;
  std::vector<float*> gradients_;
  ParameterGroups groups_;
  /// With no vocabulary, since the script reads its batches itself.
  Language language_;
  bool takes_gradient_ = false;
  /// Of the lane that is running. The script's own batch may have another size.
  int64_t planned_samples_ = 1;
};

}  // namespace

std::unique_ptr<Backend> make_python_backend(nb::handle session, const BackendRequest& request) {
  return std::make_unique<PythonBackend>(session, request);
}

}  // namespace stint
