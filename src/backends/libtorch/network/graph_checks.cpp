#include "backends/libtorch/network/graph_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "backends/libtorch/network/graph_passes.hpp"
#include "backends/libtorch/network/kinds.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint::graph {
namespace {

using SlotSet = std::set<int>;

constexpr const char* kSecondExport =
    "Export the model again for --eval-model:\n  "
    "torch.export.save(torch.export.export(model.eval(), inputs, dynamic_shapes=shapes), "
    "\"eval.pt2\")";

SlotSet slots_of(const std::vector<Operand>& operands) {
  SlotSet slots;
  for (const Operand& operand : operands)
    operand.for_each_slot([&](int slot) { slots.insert(slot); });
  return slots;
}

bool any_reached(const SlotSet& slots, const std::vector<bool>& reached) {
  return std::ranges::any_of(slots, [&](int slot) { return reached[slot]; });
}

SlotSet trained_slots(const NamedInputs& inputs) {
  SlotSet slots;
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    if (inputs[slot].trains) slots.insert(slot);
  }
  return slots;
}

bool has_gradient(const Node& node) {
  static const std::set<std::string> flat{"sign",      "sgn",        "round",      "floor",
                                          "ceil",      "trunc",      "heaviside",  "detach",
                                          "bernoulli", "ones_like",  "zeros_like", "full_like",
                                          "rand_like", "randn_like", "empty_like", "floor_divide",
                                          "new_zeros", "new_ones",   "new_full",   "new_empty"};
  return !node.gives_integers && !flat.contains(node.kind());
}

/// Whether a parameter trains in the nearest module around the node that has any.
bool is_in_trained_module(const Node& node, const NamedInputs& inputs) {
  for (std::string module = node.module;; module = module_of(module)) {
    bool has_parameters = false;
    for (const NamedInput& input : inputs) {
      if (!input.is_parameter || !(module.empty() || input.name.starts_with(module + ".")))
        continue;
      if (input.trains) return true;
      has_parameters = true;
    }
    if (has_parameters || module.empty()) return false;
  }
}

/// Whether it drops or normalises as in evaluation, and would do otherwise in training.
bool is_switched_off(Node& node) {
  const bool is_off_for_good = node.kind().ends_with("_no_training");
  if (!is_off_for_good && !is_off(training_flag(node))) return false;
  if (const Operand* mean = node.argument("running_mean")) return mean->slot >= 0;
  return !is_off(node.argument("p")) && !is_off(node.argument("dropout"));
}

/// The nodes that one call of an `autograd.Function` has left.
using FunctionCall = std::vector<const Node*>;

std::vector<FunctionCall> function_calls(Graph& graph) {
  std::vector<FunctionCall> calls;
  const Node* last = nullptr;
  graph.body.for_each_node([&](Node& node) {
    // A function that returns its input leaves only this.
    if (node.function_call.empty() && node.calls("view_as.default") &&
        node.arguments[0].slot == node.arguments[1].slot &&
        node.source.find(".apply(") != std::string::npos)
      node.function_call = node.source;
    if (!node.function_call.empty()) {
      if (last == nullptr || last->function_call != node.function_call ||
          last->module != node.module)
        calls.emplace_back();
      calls.back().push_back(&node);
    }
    last = &node;
  });
  return calls;
}

/// An input of the call for which autograd cannot give what the function's own `backward` did: no
/// gradient gets through, or the call does nothing else. -1 if there is none.
int input_that_lost_its_gradient(const FunctionCall& call,
                                 const std::vector<bool>& needs_gradient) {
  static const std::set<std::string> idle{"view_as", "view", "clone", "alias", "contiguous"};
  const bool is_idle =
      std::ranges::all_of(call, [](auto* node) { return idle.contains(node->kind()); });
  SlotSet inputs;
  SlotSet made;
  SlotSet outputs;
  for (const Node* node : call) {
    for (const int slot : slots_of(node->arguments)) {
      if (!made.contains(slot) && needs_gradient[slot]) inputs.insert(slot);
      outputs.erase(slot);
    }
    made.merge(slots_of(node->results));
    if (node->op && !node->gives_integers && !node->kind().starts_with("sym_"))
      outputs.merge(slots_of(node->results));
  }
  for (const int input : outputs.empty() ? SlotSet() : inputs) {
    SlotSet reached{input};
    const auto has_any = [&](const SlotSet& slots) {
      return std::ranges::any_of(slots, [&](int slot) { return reached.contains(slot); });
    };
    for (const Node* node : call) {
      if (has_gradient(*node) && !node->kind().starts_with("sym_") &&
          has_any(slots_of(node->arguments)))
        reached.merge(slots_of(node->results));
    }
    if (is_idle || !has_any(outputs)) return input;
  }
  return -1;
}

}  // namespace

std::vector<bool> reached_from(Graph& graph, const SlotSet& seeds,
                               const std::function<bool(const Node&)>& passes) {
  std::vector<bool> reached(graph.slot_count);
  for (const int slot : seeds) reached[slot] = true;
  graph.body.for_each_node([&](Node& node) {
    if (node.kind().starts_with("sym_") || (passes && !passes(node))) return;
    for (size_t i = 0; i < node.results.size(); ++i) {
      SlotSet read = slots_of(node.arguments);
      for (const Block& inner : node.blocks) {
        const bool corresponds = inner.outputs.size() == node.results.size();
        read.merge(slots_of(corresponds ? std::vector{inner.outputs[i]} : inner.outputs));
      }
      if (any_reached(read, reached))
        node.results[i].for_each_slot([&](int slot) { reached[slot] = true; });
    }
  });
  return reached;
}

void check_training_mode(Graph& graph, const NamedInputs& inputs) {
  const std::vector<bool> learns = reached_from(graph, trained_slots(inputs), has_gradient);
  const bool all_train = std::ranges::all_of(
      inputs, [](const NamedInput& input) { return input.trains || !input.is_parameter; });
  const auto input_at = [&](const Operand* operand) {
    const bool is_input =
        operand != nullptr && operand->slot >= 0 && operand->slot < std::ssize(inputs);
    return is_input ? &inputs[operand->slot] : nullptr;
  };
  graph.body.for_each_node([&](Node& node) {
    // cuDNN keeps what its backward pass needs only in training mode.
    if (is_off(training_flag(node)) && is_off(node.argument("dropout")))
      *training_flag(node) = {true};
    if (!is_switched_off(node)) return;
    const NamedInput* mean = input_at(node.argument("running_mean"));
    const NamedInput* weight = input_at(node.argument("weight"));
    if (mean != nullptr && mean->is_frozen) return;
    if (weight != nullptr ? !weight->trains
                          : !all_train && !(any_reached(slots_of(node.arguments), learns) &&
                                            is_in_trained_module(node, inputs)))
      return;
    throw InputError(fmt::format(
        "it was exported after `model.eval()`: {} would train as in evaluation, with no dropout or "
        "with fixed statistics. Call `model.train()` before exporting. To keep a layer as it is, "
        "name it in --freeze, or give its dropout a rate of 0",
        node.module.empty() ? node.text() : "the layer `" + node.module + "`"));
  });
}

std::set<std::string> check_functions(Graph& graph, const NamedInputs& inputs) {
  const SlotSet trained = trained_slots(inputs);
  const std::vector<bool> needs_gradient = reached_from(graph, trained, has_gradient);
  std::set<std::string> others;
  for (const FunctionCall& call : function_calls(graph)) {
    const int cut = input_that_lost_its_gradient(call, needs_gradient);
    if (cut < 0) {
      if (any_reached(slots_of(call.back()->results), needs_gradient))
        others.insert(call.front()->function_call);
      continue;
    }
    std::vector<std::string> names;
    for (const int slot : trained) {
      if (reached_from(graph, {slot}, has_gradient)[cut]) names.push_back(inputs[slot].name);
    }
    throw InputError(fmt::format(
        "export has dropped the `backward` of the autograd.Function in `{}`, which cuts or changes "
        "the gradient of {}. Write it with plain operators: `x + (f(x) - x).detach()` passes the "
        "gradient straight through, and `2 * x.detach() - x` reverses it. Or train it from Python, "
        "with `stint.train`",
        call.front()->function_call, short_list(names)));
  }
  return others;
}

void check_flags_tell(Graph& graph) {
  const std::regex whole_call(R"((F|fn|functional|torch)\.dropout\w*\(([^()]|\([^()]*\))*\))");
  graph.body.for_each_node([&](Node& node) {
    std::smatch call;
    if (node.kind().find("dropout") == std::string::npos || is_off(training_flag(node)) ||
        is_off(node.argument("p")) || !std::regex_search(node.source, call, whole_call))
      return;
    const std::string text = call.str();
    // A flag that is a name may be anything, and is most often `self.training`.
    const bool has_flag =
        text.find("train") != std::string::npos || std::ranges::count(text, ',') > 1;
    if (has_flag && !std::regex_search(text, std::regex(R"((training\s*=|,)\s*True)"))) return;
    throw InputError(
        fmt::format("{} does not follow `self.training`, so it may be meant to stay on. {}",
                    node.text(), kSecondExport));
  });
}

const Node* check_evaluation(Graph& graph, const NamedInputs& inputs, const SlotSet& outputs,
                             bool may_draw) {
  const Writes writes = find_writes(graph);
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    const NamedInput& input = inputs[slot];
    if (input.name.empty() || input.name.ends_with("num_batches_tracked") ||
        !(writes.changed[slot] || input.is_replaced) ||
        !any_reached(outputs, reached_from(graph, {slot})))
      continue;
    throw InputError(fmt::format(
        "it changes `{}` and reads it, so validation would do so too, as a graph has only the "
        "training branch of `if self.training`. {}",
        input.name, kSecondExport));
  }
  const Node* drawing = nullptr;
  graph.body.for_each_node([&](Node& node) {
    if (!node.op || !node.op->hasTag(at::Tag::nondeterministic_seeded) ||
        is_off(training_flag(node)) || is_off(node.argument("dropout_p")))
      return;
    drawing = &node;
    if (may_draw && !node.is_regulariser && node.kind() != "bernoulli") return;
    throw InputError(
        fmt::format("{} has no training flag to switch, so validation would be random. {}",
                    node.text(), kSecondExport));
  });
  return drawing;
}

void check_norms_are_whole(Graph& graph) {
  graph.body.for_each_node([](Node& node) {
    if (node.kind().find("batch_norm") == std::string::npos || node.calls("batch_norm.default") ||
        is_switched_off(node) || node.module_type.find("InstanceNorm") != std::string::npos)
      return;
    throw InputError(fmt::format(
        "--sync-bn cannot reach {}. Save the program without `run_decompositions`", node.text()));
  });
}

void check_parameters_stay(Graph& graph) {
  graph.body.for_each_node([](Node& node) {
    if (node.kind() == "embedding_renorm") refuse_max_norm(node.module);
  });
}

}  // namespace stint::graph
