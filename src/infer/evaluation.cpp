#include "stint/infer/evaluation.hpp"

#include "stint/infer/inference.hpp"
#include "stint/preempt/stop_watcher.hpp"
#include "stint/train/reporter.hpp"
#include "stint/train/round_report.hpp"

namespace stint {

Json evaluate(const World& world, const InferenceRequest& request) {
  const Communicator& ranks = world.all();
  Inference inference(world, request);
  const TrainConfig& config = inference.config();
  Engine& engine = inference.engine();
  SamplerConfig pass = pass_over(inference.dataset(), config);
  // Only streamed batches depend on the lanes.
  if (!pass.blocks) pass.lanes = ranks.size();
  Sampler sampler(pass);
  const Range own = deal(pass.lanes, ranks.size(), ranks.rank());
  DeviceLoader loader(inference.transport().device(), inference.dataset(), pass.batch_size,
                      static_cast<int>(config.num_workers));
  loader.start(sampler, own);
  RoundReport report(inference.transport(), pass.lanes, 0);

  StopWatcher watcher(posix_file_system(), {}, config.time_limit);
  watcher.start(process_seconds());

  Tally total;
  while (!sampler.exhausted()) {
    stop_together(ranks, watcher.poll(process_seconds(), 0), [] {});
    report.begin(sampler.active_lanes());
    std::vector<Skip> skipped;
    const std::exception_ptr failure = failure_of([&] {
      inference.run_lanes(loader, intersect(own, {0, sampler.active_lanes()}), skipped,
                          [&](int64_t lane, const DeviceBatch& batch, uint64_t key) {
                            engine.evaluate(batch, key, report.place_of(lane));
                          });
    });
    inference.settle_round(failure, skipped);
    report.merge();
    report.start_reading();
    for (const passes::Score& score : report.finish_reading().scores)
      total += engine.tally_of(score);
    sampler.advance();
    inference.show_progress(sampler);
  }
  inference.transport().close();

  const WeightsChoice& weights = inference.weights();
  Json result{{"weights", weights.file.string()}};
  if (weights.checkpoint) result["step"] = weights.checkpoint->manifest.position.step;
  result["val_examples"] = total.samples;
  for (const auto& [name, value] : metrics_of_pass("val", total, config, engine))
    result[name] = value;
  return result;
}

}  // namespace stint
