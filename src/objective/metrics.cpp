#include "objective/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>

#include "base/text.hpp"

namespace stint {
namespace {

using kernels::ClassCounts;
using Needs = Metric::Needs;

/// The mean over the classes that occur in the targets or the predictions. A class whose
/// denominator is 0 scores 0, as in scikit-learn.
double over_classes(const Tally& tally, int hits_times,
                    uint64_t (*denominator)(const ClassCounts&)) {
  if (tally.samples_in_classes != tally.samples) return NAN;
  kernels::Mean mean{};
  for (const ClassCounts& counts : tally.classes) {
    if (counts.predicted + counts.actual == 0) continue;
    mean.add({static_cast<double>(hits_times * counts.hits) /
                  static_cast<double>(std::max<uint64_t>(1, denominator(counts))),
              1});
  }
  return mean.value();
}

double of_batches(double sum, const Tally& tally) {
  return sum / static_cast<double>(tally.batches);
}

constexpr std::array kMetrics{
    Metric{"accuracy", Needs::kOutputs,
           [](const Tally& t) { return t.counts.correct / t.counts.targets; }},
    Metric{"top5", Needs::kOutputs,
           [](const Tally& t) { return t.counts.top5 / t.counts.targets; }},
    Metric{"f1", Needs::kClassCounts,
           [](const Tally& t) {
             return over_classes(t, 2, [](const ClassCounts& c) { return c.predicted + c.actual; });
           }},
    Metric{"precision", Needs::kClassCounts,
           [](const Tally& t) {
             return over_classes(t, 1, [](const ClassCounts& c) { return c.predicted; });
           }},
    Metric{"recall", Needs::kClassCounts,
           [](const Tally& t) {
             return over_classes(t, 1, [](const ClassCounts& c) { return c.actual; });
           }},
    Metric{"iou", Needs::kClassCounts,
           [](const Tally& t) {
             return over_classes(
                 t, 1, [](const ClassCounts& c) { return c.predicted + c.actual - c.hits; });
           }},
    Metric{"perplexity", Needs::kLoss, [](const Tally& t) { return std::exp(t.log_loss.value()); }},
    Metric{"mae", Needs::kOutputs,
           [](const Tally& t) { return t.counts.absolute_error / t.counts.targets; }},
    Metric{"rmse", Needs::kOutputs,
           [](const Tally& t) { return std::sqrt(t.counts.squared_error / t.counts.targets); }},
    Metric{"rank_top1", Needs::kOneTarget,
           [](const Tally& t) { return of_batches(t.best_first, t); }},
    Metric{"rank_top5", Needs::kOneTarget,
           [](const Tally& t) { return of_batches(t.best_in_five, t); }},
};

/// Whether a word of the name, between its `_`, `-` and `/`, is one of the alternatives. A number
/// may follow, as in `hd95`.
bool has_word(std::string_view name, const std::string& words) {
  return std::regex_search(lower_case(name.substr(0, 200)),
                           std::regex("(^|[^a-z0-9])(" + words + ")[0-9]*($|[^a-z0-9])"));
}

constexpr const char* kLossWords = "[a-z0-9]*(loss|error)|err";

}  // namespace

const Metric* find_metric(std::string_view name) {
  const auto* found = std::ranges::find(kMetrics, name, &Metric::name);
  return found != kMetrics.end() ? found : nullptr;
}

Merging merging_of(std::string_view name) {
  if (has_word(name, "log|loss|squared")) return Merging::kMean;
  if (has_word(name, "perplexity|ppl")) return Merging::kLogarithm;
  if (has_word(name, "rmse|rmsd|rms")) return Merging::kSquare;
  if (has_word(name, "[a-z]*accuracy|acc|top|hits|correct")) return Merging::kMeanOfTargets;
  if (has_word(name, "max|worst|median") && has_word(name, kLossWords)) return Merging::kImpossible;
  return has_word(name,
                  "psnr|f1|fscore|m?iou|jaccard|precision|recall|auc|auroc|auprc|mcc|r2|pearson|"
                  "spearman")
             ? Merging::kImpossible
             : Merging::kMean;
}

double own_metric_value(std::string_view name, const kernels::Mean& mean) {
  const Merging merging = merging_of(name);
  if (merging == Merging::kLogarithm) return std::exp(mean.value());
  return merging == Merging::kSquare ? std::sqrt(mean.value()) : mean.value();
}

std::optional<bool> lower_is_better(std::string_view name) {
  // The error of an accuracy, or a Dice loss, is still to be made small.
  if (has_word(name, kLossWords)) return true;
  const bool lower = has_word(
      name,
      "[a-z]*(mae|mse|perplexity)|rmsd|s?mape|ppl|nll|ce|bce|xent|kld?|l1|l2|bp[bcd]|wer|cer|eer|"
      "fid|kid|lpips|crps|brier|ece|hd|hausdorff|distance|chamfer");
  const bool higher = has_word(
      name,
      "[a-z]*accuracy|acc|top|f1|fscore|m?iou|jaccard|dice|precision|recall|sensitivity|"
      "specificity|"
      "auc|auroc|auprc|m?ap|mcc|r2|pearson|spearman|corr|correlation|psnr|ssim|bleu|rouge|ndcg|mrr|"
      "hits|reward");
  return lower != higher ? std::optional(lower) : std::nullopt;
}

}  // namespace stint
