#pragma once

#include "exported_file.hpp"
#include "graph.hpp"

namespace stint::graph {

/// Finds each node's operator by its name, and its arguments by the operator's schema. Every device
/// becomes `device`. Throws InputError, naming the node, for one that cannot or may not run.
Graph read_graph(const ExportedFile& file, at::Device device);

}  // namespace stint::graph
