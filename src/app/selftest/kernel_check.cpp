#include <fmt/format.h>

#include <cstring>
#include <set>

#include "app/selftest/checks.hpp"
#include "optim/sharded_optimizer.hpp"

namespace stint::checks {
namespace {

/// The reference: the host runs one element at a time.
class ScalarDevice final : public Device {
 public:
  int gpu_index() const override { return -1; }
  std::string kind() const override { return "scalar"; }

  void run(const Kernel& kernel) override {
    kinds_run.insert(kernel.index());
    const auto run_all = [](const auto& held) {
      for (int64_t item = 0; item < held.items(); ++item) held(item, kernels::GroupMember{0, 1});
    };
    std::visit(run_all, kernel);
  }

  std::unique_ptr<Event> make_event() override { return cpu_device().make_event(); }
  void order(Stream /*first*/, Stream /*then*/) override {}
  void synchronise() override {}
  void* native(Stream /*stream*/) const override { return nullptr; }

  std::set<size_t> kinds_run;

 private:
  Memory allocate(size_t bytes, Place /*place*/) override { return allocate_on_host(bytes); }
  void copy_bytes(const void* from, void* to, size_t bytes, Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
  void zero_bytes(void* to, size_t bytes) override { std::memset(to, 0, bytes); }
};

/// Several items of a kernel, and a tail.
constexpr int64_t kElements = (20 * kernels::kChunk) + 77;

template <typename... T>
std::string results_of(Device& device, const Buffer<T>&... buffers) {
  return (bytes_on_host(device, buffers.span()) + ...);
}

std::string run_sums(Device& device) {
  const Buffer<float> a = device.buffer_of(uneven_values(kElements, 1));
  const Buffer<float> b = device.buffer_of(uneven_values(kElements, 2));
  const Buffer<float> huge = device.buffer_of<float>({1, INFINITY});
  const Buffer<uint64_t> flags = device.buffer<uint64_t>(2);
  device.run(kernels::OrderedSums{
      {{{a.data(), b.data(), b.data()}, {b.data(), a.data(), a.data()}}}, 2, kElements});
  device.run(kernels::FiniteCheck{a.data(), a.size(), flags.data()});
  device.run(kernels::FiniteCheck{huge.data(), huge.size(), flags.data() + 1});
  return results_of(device, a, b, flags);
}

std::string run_input_scaling(Device& device) {
  constexpr int64_t kPlanes = 6;
  std::vector<uint8_t> values(kElements);
  for (int64_t i = 0; i < kElements; ++i) values[i] = random_at(3, i) % 256;
  const Buffer<uint8_t> bytes = device.buffer_of(values);
  const auto norms = device.buffer_of<kernels::ChannelNorm>({{0.4F, 0.2F}, {0, 1}, {-1, 3}});
  const Buffer<float> unit = device.buffer<float>(kElements);
  const Buffer<float> normalised = device.buffer<float>(kElements);
  device.run(kernels::UnitFloats{bytes.data(), unit.data(), kElements});
  device.run(kernels::NormalisedFloats{bytes.data(), normalised.data(), kPlanes,
                                       kElements / kPlanes, norms.data(), norms.size()});
  return results_of(device, unit, normalised);
}

std::string run_statistics(Device& device) {
  std::vector<float> moved = uneven_values(1000, 4);
  moved.back() = INFINITY;
  const Buffer<float> before = device.buffer_of(uneven_values(1000, 5));
  const Buffer<float> after = device.buffer_of(moved);
  const Buffer<Range> statistics = device.buffer_of<Range>({{0, 600}, {608, 1000}});
  const Buffer<float> changes = device.buffer<float>(1000);
  const Buffer<uint64_t> flags = device.buffer<uint64_t>(3);
  const Buffer<int64_t> counters = device.buffer_of<int64_t>({7, 0, 0});
  device.run(kernels::StatisticChanges{statistics.data(), 2, before.data(), after.data(), 0.3F,
                                       changes.data(), flags.data()});
  device.run(
      kernels::DropChanges{statistics.data(), 2, flags.data(), changes.data(), flags.data() + 2});
  for (int64_t i = 0; i < 2; ++i)
    device.run(
        kernels::CopyUnlessSkipped{counters.data(), counters.data() + 1 + i, 1, flags.data() + i});
  device.run(kernels::MovingAverage{before.data(), changes.data(), 1000, 0.1F, flags.data()});
  return results_of(device, changes, flags, counters);
}

std::string run_metrics(Device& device) {
  constexpr int64_t kLabels = 120;
  constexpr int64_t kClasses = 601;
  constexpr int64_t kWays = 7;
  std::vector<int64_t> classes(kLabels);
  for (int64_t i = 0; i < kLabels; ++i) classes[i] = i * 5;
  const Buffer<float> scores = device.buffer_of(uneven_values(kLabels * kClasses, 6));
  const Buffer<int64_t> labels = device.buffer_of(classes);
  const Buffer<int32_t> places = device.buffer<int32_t>(2 * kLabels);
  const Buffer<kernels::Counts> partial = device.buffer<kernels::Counts>(2 * kWays);
  const Buffer<kernels::Score> score = device.buffer<kernels::Score>(2);
  const Buffer<uint64_t> flag = device.buffer<uint64_t>(2);
  const float* targets = scores.data() + kLabels;
  device.run(kernels::PlaceLabels<kernels::kWideGroup>{scores.data(), labels.data(), kLabels,
                                                       kClasses, 1, places.data()});
  device.run(kernels::PlaceLabels<1>{scores.data(), labels.data(), kLabels, kClasses, 4,
                                     places.data() + kLabels});
  device.run(kernels::CountLabels{places.data(), labels.data(), kLabels, 5, scores.data(), kClasses,
                                  kWays, partial.data()});
  device.run(kernels::CountReals{scores.data(), targets, kLabels, kWays, partial.data() + kWays});
  const Buffer<kernels::ClassCounts> table = device.buffer<kernels::ClassCounts>(kClasses);
  device.run(
      kernels::CountClasses{scores.data(), labels.data(), kLabels, kClasses, 4, 5, table.data()});
  device.run(kernels::CountSides{scores.data(), targets, kLabels, 3, 4, table.data()});
  device.run(kernels::FoldScore{partial.data(), partial.size(), kLabels, 1, score.data(),
                                flag.data(), scores.data(), targets, nullptr, 0, scores.data(),
                                targets});
  const Buffer<kernels::StepFactors> factors = device.buffer<kernels::StepFactors>(1);
  device.run(
      kernels::WeighStep{score.data(), 2, 7.5, 11, flag.data(), factors.data(), flag.data() + 1});
  const Buffer<float> gradient = device.buffer_of<float>({1, NAN, INFINITY});
  device.run(kernels::ClearEmptyLane{score.data() + 1, gradient.data(), gradient.size()});
  return results_of(device, places, score, flag, table, factors, gradient);
}

std::string run_updates(Device& device) {
  FlatLayout layout;
  layout.append("weight", {kElements});
  layout.append("bias", {33});
  layout.append_statistics(9);
  std::string results;
  for (const OptimizerConfig& config :
       std::initializer_list<OptimizerConfig>{{.name = "adam", .weight_decay = 0.1},
                                              {.name = "adamw", .clip_grad_norm = 1},
                                              {.name = "lamb"},
                                              {.name = "sgd"},
                                              {.name = "sgd", .momentum = 0.9}}) {
    ShardedOptimizer optimizer(device, config, layout, {{0, layout.size()}}, [](auto /*alone*/) {});
    const Buffer<float> weights = device.buffer_of(uneven_values(layout.size(), 7));
    const Buffer<uint64_t> skip = device.buffer<uint64_t>(1);
    const Buffer<double> norm = device.buffer<double>(1);
    for (int step = 0; step < 2; ++step) {
      const Buffer<float> gradient = device.buffer_of(uneven_values(layout.size(), 8 + step));
      optimizer.update({0.01, gradient.span(), weights.span(), skip.data(), norm.data(), 4},
                       {true, true});
      optimizer.count_update({true, true});
      results += results_of(device, weights, norm);
    }
  }
  return results;
}

}  // namespace

std::string kernels(const Communicator& ranks, Device& device) {
  ScalarDevice reference;
  ranks.agree([&] {
    for (const auto& [name, run] : {std::pair{"the ordered sum", &run_sums},
                                    {"the scaling of inputs", &run_input_scaling},
                                    {"the running statistics", &run_statistics},
                                    {"the metrics", &run_metrics},
                                    {"the optimizers", &run_updates}}) {
      if (run(device) != run(reference))
        throw Error(fmt::format("on {}, the kernels for {} give other bits than plain loops",
                                host_name(), name));
    }
  });
  return fmt::format("{} of Stint's {} kernels give the bits of plain loops on the CPU",
                     reference.kinds_run.size(), std::variant_size_v<Kernel>);
}

}  // namespace stint::checks
