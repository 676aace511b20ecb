#pragma once

#include <set>

#include "graph.hpp"

/// What Stint finds out about a graph, and changes in it, before it runs.
namespace stint::graph {

struct Writes {
  /// By slot: whether the graph changes that tensor in place, itself or through a view.
  std::vector<bool> changed;
  /// Whether its results may depend on how tensors lie in memory, as when it writes through a view.
  bool needs_layout = false;
};

Writes find_writes(Graph& graph);

/// Turns off the training flags and the dropout of attention.
void switch_to_evaluation(Graph& graph);
/// Does that only for the nodes that use these buffers, and drops those that count in them.
void keep_buffers(Graph& graph, const std::set<int>& slots);

/// Null if there is none.
const Node* find_random_node(Graph& graph);
/// Whether it has training flags, and all are off.
bool is_for_evaluation(Graph& graph);

/// The slot of the embedding table that an input looks straight into.
std::optional<int> find_embedding_table(Graph& graph, int input);

}  // namespace stint::graph
