#include <numeric>

#include "backends/libtorch/network/graph_passes.hpp"

namespace stint::graph {
namespace {

bool is(const Node& node, std::string_view name) {
  return node.op && node.op->schema().name() == name;
}

void switch_node(Node& node) {
  // A norm that keeps no statistics uses the batch's in evaluation too.
  const Operand* statistics = node.argument("running_mean");
  const bool is_norm = node.argument("eps") != nullptr;
  if (Operand* flag = training_flag(node);
      flag != nullptr && (!is_norm || (statistics != nullptr && statistics->slot >= 0)))
    *flag = {false};
  if (Operand* rate = node.argument("dropout_p")) *rate = {0.0};
}

/// Slots that may share memory.
class Aliases {
 public:
  explicit Aliases(int slots) : parents_(slots) { std::iota(parents_.begin(), parents_.end(), 0); }

  int root(int slot) {
    while (parents_[slot] != slot) slot = parents_[slot] = parents_[parents_[slot]];
    return slot;
  }

  void join(const Operand& a, const Operand& b) {
    a.for_each_slot([&](int x) { b.for_each_slot([&](int y) { parents_[root(x)] = root(y); }); });
  }

 private:
  std::vector<int> parents_;
};

}  // namespace

Operand* training_flag(Node& node) {
  for (size_t i = 0; node.op && i < node.arguments.size(); ++i) {
    if (is_training_flag(node.op->schema().arguments()[i].name())) return &node.arguments[i];
  }
  return nullptr;
}

bool is_off(const Operand* flag) {
  return flag != nullptr && flag->slot < 0 && flag->constant.isScalar() &&
         flag->constant.toScalar().toDouble() == 0;
}

Writes find_writes(Graph& graph) {
  Aliases aliases(graph.slot_count);
  // In the order of the graph: each slot that is written to, or else viewed.
  std::vector<std::pair<int, bool>> uses;
  Writes writes{std::vector<bool>(graph.slot_count)};
  graph.body.for_each_node([&](Node& node) {
    for (const Block& inner : node.blocks) {
      for (size_t i = 0; i < std::min(node.results.size(), inner.outputs.size()); ++i)
        aliases.join(node.results[i], inner.outputs[i]);
    }
    if (!node.op) return;
    const c10::FunctionSchema& schema = node.op->schema();
    writes.needs_layout |= schema.name().find("stride") != std::string::npos ||
                           schema.name().starts_with("aten::view_as_") ||
                           is(node, "aten::_unsafe_view") || node.calls("view.dtype");
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      const c10::Argument& argument = schema.arguments()[i];
      const c10::AliasInfo* alias = argument.alias_info();
      // The schemas of norms do not declare that they change their running statistics.
      const bool is_statistic = argument.name().starts_with("running_") &&
                                training_flag(node) != nullptr && !is_off(training_flag(node));
      if (alias == nullptr && !is_statistic) continue;
      const bool writes_it = is_statistic || alias->isWrite();
      node.arguments[i].for_each_slot([&](int slot) { uses.emplace_back(slot, writes_it); });
      for (size_t k = 0; !is_statistic && k < node.results.size(); ++k)
        aliases.join(node.arguments[i], node.results[k]);
    }
  });
  std::set<int> roots;
  std::set<int> viewed;
  for (const auto& [slot, writes_it] : uses) {
    (writes_it ? roots : viewed).insert(aliases.root(slot));
    // In another layout, the view may be a copy, which the write would miss.
    writes.needs_layout |= writes_it && viewed.contains(aliases.root(slot));
  }
  for (int slot = 0; slot < graph.slot_count; ++slot)
    writes.changed[slot] = roots.contains(aliases.root(slot));
  return writes;
}

void switch_to_evaluation(Graph& graph) { graph.body.for_each_node(switch_node); }

void keep_buffers(Graph& graph, const std::set<int>& slots) {
  graph.body.for_each_node([&](Node& node) {
    const Operand* statistics = node.argument("running_mean");
    if (statistics != nullptr && slots.contains(statistics->slot)) switch_node(node);
  });
}

void set_momentum(Graph& graph, double momentum) {
  graph.body.for_each_node([&](Node& node) {
    Operand* own = node.argument("momentum");
    if (own != nullptr && node.kind().find("batch_norm") != std::string::npos) *own = {momentum};
  });
}

std::optional<int> find_embedding_table(Graph& graph, int input) {
  for (Node& node : graph.body.nodes) {
    if (is(node, "aten::embedding") && node.arguments[1].slot == input)
      return node.arguments[0].slot;
  }
  return std::nullopt;
}

}  // namespace stint::graph
