#include <numeric>

#include "backends/libtorch/network/graph_passes.hpp"

namespace stint::graph {
namespace {

bool is(const Node& node, std::string_view name) {
  return node.op && node.op->schema().name() == name;
}

/// Null if it has none.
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

Writes find_writes(Graph& graph) {
  Aliases aliases(graph.slot_count);
  std::vector<int> written;
  std::vector<int> viewed;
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
      node.arguments[i].for_each_slot(
          [&](int slot) { (writes_it ? written : viewed).push_back(slot); });
      for (size_t k = 0; !is_statistic && k < node.results.size(); ++k)
        aliases.join(node.arguments[i], node.results[k]);
    }
  });
  std::set<int> roots;
  for (const int slot : written) roots.insert(aliases.root(slot));
  for (int slot = 0; slot < graph.slot_count; ++slot)
    writes.changed[slot] = roots.contains(aliases.root(slot));
  for (const int slot : viewed) writes.needs_layout |= writes.changed[slot];
  return writes;
}

void switch_to_evaluation(Graph& graph) { graph.body.for_each_node(switch_node); }

void keep_buffers(Graph& graph, const std::set<int>& slots) {
  graph.body.for_each_node([&](Node& node) {
    const Operand* statistics = node.argument("running_mean");
    if (statistics != nullptr && slots.contains(statistics->slot)) switch_node(node);
    if (!is(node, "aten::add_") || !slots.contains(node.arguments[0].slot)) return;
    node.op.reset();
    node.call = [](torch::jit::Stack& stack) { stack.resize(1); };
  });
}

const Node* find_random_node(Graph& graph) {
  const Node* found = nullptr;
  graph.body.for_each_node([&](Node& node) {
    if (found == nullptr && node.op && node.op->hasTag(at::Tag::nondeterministic_seeded) &&
        !is_off(training_flag(node)) && !is_off(node.argument("dropout_p"))) {
      found = &node;
    }
  });
  return found;
}

bool is_for_evaluation(Graph& graph) {
  std::set<bool> states;
  graph.body.for_each_node([&](Node& node) {
    if (const Operand* flag = training_flag(node)) states.insert(is_off(flag));
  });
  return states == std::set{true};
}

std::optional<int> find_embedding_table(Graph& graph, int input) {
  for (Node& node : graph.body.nodes) {
    if (is(node, "aten::embedding") && node.arguments[1].slot == input)
      return node.arguments[0].slot;
  }
  return std::nullopt;
}

}  // namespace stint::graph
