#pragma once

#include <set>
#include <string>
#include <vector>

#include "backends/libtorch/network/graph.hpp"

namespace stint::graph {

/// What the checks know of one of the graph's inputs. They are given in the order of the slots.
struct NamedInput {
  /// The module's name for it. Empty for an argument of `forward`.
  std::string name;
  bool is_parameter = false;
  bool trains = false;
  /// A buffer that `--freeze` or `--train-only` holds still.
  bool is_frozen = false;
  /// A buffer that gets one of the outputs as its new value.
  bool is_replaced = false;
};

using NamedInputs = std::vector<NamedInput>;

/// By slot: whether its values depend on those of the `seeds`, through nodes that `passes` accepts.
std::vector<bool> reached_from(Graph& graph, const std::set<int>& seeds,
                               const std::function<bool(const Node&)>& passes = nullptr);

/// Each check throws InputError, with the cure, for something that the export is shown to have
/// lost.

/// A layer that trains was exported in evaluation mode.
void check_training_mode(Graph& graph, const NamedInputs& inputs);

/// An `autograd.Function` needs the `backward` that export has dropped. Returns the calls of those
/// that do not show it.
std::set<std::string> check_functions(Graph& graph, const NamedInputs& inputs);

/// A training graph cannot serve for validation. Call the first before `switch_to_evaluation`, and
/// the second after it. `outputs` has the slots of what the model returns. With `may_draw`, noise
/// may be a part of the loss, and the result is a node that draws some.
void check_flags_tell(Graph& graph);
const Node* check_evaluation(Graph& graph, const NamedInputs& inputs, const std::set<int>& outputs,
                             bool may_draw);

/// `--sync-bn` cannot reach a batch norm.
void check_norms_are_whole(Graph& graph);

/// The model changes a parameter.
void check_parameters_stay(Graph& graph);

}  // namespace stint::graph
