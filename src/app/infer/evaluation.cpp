#include "app/infer/inference.hpp"
#include "preempt/stop_watcher.hpp"
#include "train/reporter.hpp"
#include "train/round_report.hpp"

namespace stint {

Json evaluate(const World& world, const InferenceRequest& request) {
  const Communicator& ranks = world.all();
  Inference inference(world, request);
  const TrainConfig& config = inference.config();
  FlatModel& model = inference.model();
  SamplerConfig pass = pass_over(inference.dataset(), config);
  // Only streamed batches depend on the lanes.
  if (!pass.blocks) pass.lanes = ranks.size();
  Sampler sampler(pass);
  const Range own = deal(pass.lanes, ranks.size(), ranks.rank());
  DeviceLoader loader(inference.transport().device(), inference.dataset(), pass.batch_size,
                      static_cast<int>(config.num_workers));
  loader.start(sampler, own);
  RoundReport report(inference.transport(), pass.lanes, 0, model.counted_classes());

  StopWatcher watcher(posix_file_system(), {}, config.time_limit);
  watcher.start(process_seconds());

  Tally total;
  while (!sampler.exhausted()) {
    stop_together(ranks, watcher.poll(process_seconds(), 0), [] {});
    report.begin(sampler.active_lanes());
    inference.run_round(loader, intersect(own, {0, sampler.active_lanes()}),
                        [&](int64_t lane, const DeviceBatch& batch, uint64_t key) {
                          model.evaluate(batch, key, report.place_of(lane));
                        });
    report.merge();
    report.start_reading();
    report.finish_reading().add_to([&](const Tally& tally) { total += tally; });
    sampler.advance();
    inference.show_progress(sampler);
  }
  inference.transport().close();

  const RunPlan& plan = inference.plan();
  Json result{{"weights", plan.weights_file.string()}};
  if (plan.start) result["step"] = plan.start->manifest.position.step;
  result["val_examples"] = total.samples;
  for (const auto& [name, value] : metrics_of_pass("val", total, config, model.backend()))
    result[name] = value;
  return result;
}

}  // namespace stint
