#pragma once

#include <optional>
#include <set>

#include "backends/libtorch/network/graph.hpp"
#include "backends/libtorch/network/network.hpp"

namespace stint::graph {

/// Finds out what the loss in this slot is a mean over. If it is made only of cross-entropies over
/// one set of labels, this adds a node that counts those, and returns the slot of the count.
/// So it does for a sum that is divided by a sum which none of the `parameters` reaches.
/// Otherwise it adds to `uneven` what would make the mean an uneven one.
std::optional<int> add_loss_count(Graph& graph, int loss, const std::set<int>& parameters,
                                  UnevenMeans& uneven);

/// The slots of the scores and the labels that the loss's cross-entropy compares: its only one, or
/// the first that reads `logits`, which may be -1. It adds a node for the labels.
std::optional<std::pair<int, int>> add_compared(Graph& graph, int loss, int logits);

}  // namespace stint::graph
