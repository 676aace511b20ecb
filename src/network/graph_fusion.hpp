#pragma once

#include "graph_edits.hpp"

/// Rewrites that leave a graph with fewer passes over memory, and the same results.
namespace stint::graph {

/// Drops the dropout nodes that drop nothing. PyTorch's give back the tensor itself.
void remove_idle_dropout(Graph& graph);

/// Joins layers with the sums and activations after them, and spares `nn.MultiheadAttention` its
/// copies. It does nothing to a graph that needs its layout.
void fuse_nodes(Graph& graph, const Writes& writes);

}  // namespace stint::graph
