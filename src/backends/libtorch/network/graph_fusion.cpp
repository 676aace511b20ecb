#include <ATen/ATen.h>

#include <map>
#include <span>

#include "backends/libtorch/network/graph_passes.hpp"

namespace stint::graph {
namespace {

using at::Tensor;
using torch::jit::Stack;

int result_of(const Node& node) { return node.results.empty() ? -1 : node.results[0].slot; }

std::map<int, int> count_reads(Graph& graph) {
  std::map<int, int> reads;
  graph.for_each_read([&](int& slot) { ++reads[slot]; });
  return reads;
}

/// Removes the nodes that `passes_on` says give back their first argument.
void bypass(Graph& graph, const std::function<bool(const Node&)>& passes_on) {
  std::map<int, int> same_as;
  std::erase_if(graph.body.nodes, [&](const Node& node) {
    if (!passes_on(node) || result_of(node) < 0 || node.arguments[0].slot < 0) return false;
    const int input = node.arguments[0].slot;
    same_as[result_of(node)] = same_as.contains(input) ? same_as[input] : input;
    return true;
  });
  graph.for_each_read([&](int& slot) {
    if (same_as.contains(slot)) slot = same_as[slot];
  });
}

/// Takes a tensor and two shapes: `x.view(first).transpose(0, 1).view(second)`. Where that merges
/// two axes only to part them again, it needs no copy, whatever the strides.
void split_heads(Stack& s) {
  const Tensor& x = s[0].toTensor();
  const std::vector<int64_t> first = s[1].toIntVector();
  const std::vector<int64_t> second = s[2].toIntVector();
  const bool parts_again = second.size() == 4 && std::ranges::min(second) > 0 &&
                           first == std::vector{second[2], second[0] * second[1], second[3]};
  s = {parts_again ? x.reshape({second[2], second[0], second[1], second[3]}).permute({1, 2, 0, 3})
                   : x.reshape(first).transpose(0, 1).reshape(second)};
}

void fold_views(Graph& graph) {
  std::map<int, int> reads = count_reads(graph);
  std::map<int, const Node*> makers;
  const auto sole_maker = [&](const Node* reader, std::string_view name) -> const Node* {
    const auto found = reader != nullptr ? makers.find(reader->arguments[0].slot) : makers.end();
    if (found == makers.end() || reads[found->first] != 1) return nullptr;
    return found->second->calls(name) ? found->second : nullptr;
  };
  std::set<int> spared;
  std::map<int, int> selections;
  for (Node& node : graph.body.nodes) {
    if (result_of(node) >= 0) makers[result_of(node)] = &node;
    if (node.calls("select.int")) ++selections[node.arguments[0].slot];
    if (!node.calls("view.default")) continue;
    const Node* swap = sole_maker(&node, "transpose.int");
    const Node* view = sole_maker(swap, "view.default");
    if (view == nullptr || swap->arguments[1].constant != 0 || swap->arguments[2].constant != 1)
      continue;
    spared.insert({result_of(*view), result_of(*swap)});
    node.arguments.insert(node.arguments.begin() + 1, view->arguments[1]);
    node.op.reset();
    node.call = split_heads;
  }
  bypass(graph, [&](const Node& node) {
    const int slot = result_of(node);
    return spared.contains(slot) ||
           (node.calls("contiguous.default") && selections[slot] == reads[slot]);
  });
}

/// Joins a node with those that come straight after it, if nothing else sees the values between.
class Fuser {
 public:
  Fuser(Graph& graph, std::vector<bool> changed)
      : changed_(std::move(changed)), reads_(count_reads(graph)) {
    for (const Node& node : graph.body.nodes) {
      if (node.calls("batch_norm.default") || node.calls("conv2d.default"))
        fresh_.insert(result_of(node));
    }
  }

  /// Changes the first of `nodes`, and returns how many of them it now stands for.
  size_t fuse(std::span<Node> nodes) {
    last_ = nodes.data();
    end_ = nodes.data() + nodes.size();
    if (nodes[0].calls("linear.default")) fuse_linear(nodes[0]);
    if (nodes[0].calls("batch_norm.default")) fuse_batch_norm(nodes[0]);
    nodes[0].results = last_->results;
    return last_ + 1 - nodes.data();
  }

 private:
  /// Whether the next node has this name, and is the only one to read the last result.
  bool next_is(std::string_view name, size_t argument = 0) {
    const int slot = result_of(*last_);
    return last_ + 1 != end_ && last_[1].calls(name) && slot >= 0 && reads_[slot] == 1 &&
           last_[1].arguments[argument].slot == slot && result_of(last_[1]) >= 0;
  }

  bool take_relu() {
    const bool found = next_is("relu.default") || next_is("relu_.default");
    if (found) ++last_;
    return found;
  }

  void fuse_linear(Node& node) {
    if (!take_relu()) return;
    // The backward pass reads the result, which PyTorch's dropout would leave free to change.
    const bool drops =
        next_is("dropout.default") && dropout_rate(last_[1]) && !changed_[result_of(last_[1])];
    const ops::Activation activation{true, drops ? dropout_rate(*++last_).value_or(0) : 0};
    node.call = [activation](Stack& s) { s = {run_linear(s, activation)}; };
  }

  void fuse_batch_norm(Node& node) {
    // A sum in place keeps the type of the argument at this place.
    std::optional<size_t> typed_as;
    bool adds = false;
    for (size_t own = 0; own < 2 && !adds; ++own) {
      const bool in_place = next_is("add_.Tensor", own);
      if (!in_place && !next_is("add.Tensor", own)) continue;
      const Operand& other = last_[1].arguments[1 - own];
      const Operand& factor = last_[1].arguments[2];
      // An in-place add to the residual may be fused only if nothing else reads the residual.
      const bool is_seen =
          in_place && own == 1 && (!fresh_.contains(other.slot) || reads_[other.slot] != 1);
      if (other.slot < 0 || is_seen || factor.slot >= 0 || !factor.constant.toScalar().equal(1))
        continue;
      adds = true;
      if (in_place) typed_as = own == 0 ? 0 : node.arguments.size();
      node.arguments.push_back(other);
      ++last_;
    }
    node.call = [adds, typed_as, relu = take_relu()](Stack& s) {
      const Tensor output = run_batch_norm(s, adds ? s.back().toTensor() : Tensor(), relu);
      s = {typed_as ? output.to(s[*typed_as].toTensor().scalar_type()) : output};
    };
  }

  std::vector<bool> changed_;
  std::map<int, int> reads_;
  /// Slots of tensors that share their memory with none made before.
  std::set<int> fresh_;
  Node* last_ = nullptr;
  Node* end_ = nullptr;
};

}  // namespace

void remove_idle_dropout(Graph& graph) {
  bypass(graph, [](const Node& node) { return dropout_rate(node) == 0.0; });
}

void fuse_nodes(Graph& graph, const Writes& writes) {
  if (writes.needs_layout) return;
  fold_views(graph);
  Fuser fuser(graph, writes.changed);
  std::vector<Node> fused;
  for (std::span<Node> rest(graph.body.nodes); !rest.empty();) {
    const size_t taken = fuser.fuse(rest);
    fused.push_back(std::move(rest[0]));
    rest = rest.subspan(taken);
  }
  graph.body.nodes = std::move(fused);
}

}  // namespace stint::graph
