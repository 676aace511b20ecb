#include "backends/libtorch/network/graph_counts.hpp"

#include <ATen/ATen.h>

#include <map>

#include "backends/libtorch/network/graph_checks.hpp"

namespace stint::graph {
namespace {

bool is_mean_over_labels(Node& node) {
  const Operand* reduction = node.argument("reduction");
  return node.argument("ignore_index") != nullptr && node.argument("ignore_index")->slot < 0 &&
         reduction != nullptr && reduction->constant == c10::IValue(int64_t{at::Reduction::Mean});
}

/// Takes the labels, the classes' weights or none, and the label to ignore.
void count_labels(torch::jit::Stack& s) {
  const at::Tensor labels = s[0].toTensor();
  // Probabilities have an axis of classes, and none is ignored.
  if (labels.is_floating_point()) {
    s = {at::scalar_tensor(labels.numel() / labels.size(labels.dim() > 1 ? 1 : 0), at::kDouble)};
    return;
  }
  const at::Tensor counts = labels != s[2].toInt();
  s = {s[1].isTensor() ? (s[1].toTensor().detach().take(labels * counts) * counts).sum(at::kDouble)
                       : counts.sum(at::kDouble)};
}

/// Adds the means that the slot is a sum of multiples of. Returns false if it has other terms.
bool collect_terms(const std::map<int, Node*>& makers, int slot, std::vector<Node*>& means) {
  static const std::set<std::string> linear{"add", "sub",      "mul",   "div",
                                            "to",  "_to_copy", "clone", "mean"};
  const auto maker = makers.find(slot);
  if (maker == makers.end()) return false;
  Node& node = *maker->second;
  if (is_mean_over_labels(node)) {
    means.push_back(&node);
    return true;
  }
  if (!linear.contains(node.kind())) return false;
  const bool adds = node.kind() == "add" || node.kind() == "sub";
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const int read = node.arguments[i].slot;
    if (read >= 0 && ((i > 0 && !adds) || !collect_terms(makers, read, means))) return false;
  }
  return true;
}

/// The divisor, if the slot is a mean that the model has masked or weighted by hand.
std::optional<int> divisor_of(Graph& graph, const std::map<int, Node*>& makers, int slot,
                              const std::set<int>& parameters) {
  static const std::set<std::string> guards{"to", "_to_copy", "clamp", "clamp_min", "add"};
  const auto kind_of = [&](int own) { return makers.contains(own) ? makers.at(own)->kind() : ""; };
  if (kind_of(slot) != "div") return std::nullopt;
  const std::vector<Operand>& sides = makers.at(slot)->arguments;
  int count = sides[1].slot;
  while (guards.contains(kind_of(count)) &&
         (kind_of(count) != "add" || makers.at(count)->arguments[1].slot < 0))
    count = makers.at(count)->arguments[0].slot;
  if (kind_of(count) != "sum" || reached_from(graph, parameters)[count]) return std::nullopt;
  return sides[1].slot;
}

}  // namespace

std::optional<std::pair<int, int>> add_compared(Graph& graph, int loss, int logits) {
  std::vector<Node*> found;
  for (Node& node : graph.body.nodes) {
    const Operand* ignored = node.argument("ignore_index");
    if (ignored != nullptr && ignored->slot < 0 &&
        reached_from(graph, {node.results[0].slot})[loss])
      found.push_back(&node);
  }
  if (found.size() > 1) {
    const std::vector<bool> read =
        reached_from(graph, logits < 0 ? std::set<int>() : std::set{logits});
    std::erase_if(found, [&](const Node* node) { return !read[node->arguments[0].slot]; });
  }
  if (found.empty()) return std::nullopt;
  Node& chosen = *found.front();
  const std::pair slots{chosen.arguments[0].slot, graph.slot_count++};
  Node masking{.name = "compared_labels", .target = "its labels", .source = chosen.source};
  masking.arguments = {*chosen.argument("target"), *chosen.argument("ignore_index")};
  masking.results = {{.slot = slots.second}};
  masking.call = [](torch::jit::Stack& s) {
    const at::Tensor labels = s[0].toTensor();
    s = {labels.is_floating_point()
             ? labels.argmax(1)
             : labels.masked_fill(labels == s[1].toInt(), kDefaultIgnoredLabel).contiguous()};
  };
  graph.body.nodes.push_back(std::move(masking));
  return slots;
}

std::optional<int> add_loss_count(Graph& graph, int loss, const std::set<int>& parameters,
                                  UnevenMeans& uneven) {
  std::map<int, Node*> makers;
  for (Node& node : graph.body.nodes) {
    if (!node.results.empty()) makers[node.results[0].slot] = &node;
  }
  const auto arguments_of = [](Node* node) {
    return std::vector{*node->argument("target"), *node->argument("weight"),
                       *node->argument("ignore_index")};
  };
  const auto is_same = [](const Operand& a, const Operand& b) {
    return a.slot == b.slot && a.constant == b.constant;
  };
  std::vector<Node*> means;
  if (collect_terms(makers, loss, means) && !means.empty() &&
      std::ranges::all_of(means, [&](Node* mean) {
        return std::ranges::equal(arguments_of(mean), arguments_of(means.front()), is_same);
      })) {
    Node counter{
        .name = "loss_count", .target = "the count of its labels", .source = means.front()->source};
    counter.arguments = arguments_of(means.front());
    counter.results = {{.slot = graph.slot_count}};
    counter.call = count_labels;
    uneven.counted_label = counter.arguments[2].constant.toInt();
    const Operand* smoothing = means.front()->argument("label_smoothing");
    uneven.is_log_loss = makers.at(loss) == means.front() && counter.arguments[1].slot < 0 &&
                         (smoothing == nullptr || smoothing->constant == c10::IValue(0.0));
    graph.body.nodes.push_back(std::move(counter));
    return graph.slot_count++;
  }
  if (const auto divisor = divisor_of(graph, makers, loss, parameters)) return divisor;
  graph.body.for_each_node([&](Node& node) {
    if (!is_mean_over_labels(node) || !reached_from(graph, {node.results[0].slot})[loss]) return;
    uneven.labels.push_back(node.argument("ignore_index")->constant.toInt());
    uneven.has_weights |= node.argument("weight")->slot >= 0;
  });
  return std::nullopt;
}

}  // namespace stint::graph
