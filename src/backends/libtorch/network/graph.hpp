#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>
#include <vector>

#include "backends/libtorch/network/operators.hpp"

/// An exported graph, ready to run. Its values live in numbered slots.
namespace stint::graph {

using Slots = std::vector<c10::IValue>;

/// An argument or a result: a slot, a list that has some, or else a constant.
struct Operand {
  c10::IValue constant = {};
  int slot = -1;
  std::vector<Operand> items = {};
  /// What the operator takes, without "optional". Null takes anything.
  c10::TypePtr type = nullptr;

  c10::IValue value(const Slots& slots) const;
  /// Turns a number into the type's kind of number or tensor.
  c10::IValue converted(c10::IValue value) const;
  void for_each_slot(const std::function<void(int)>& visit) const;
};

struct Node;

struct Block {
  std::vector<Node> nodes;
  std::vector<Operand> outputs;

  /// Also those of inner blocks, each before the node that holds it.
  void for_each_node(const std::function<void(Node&)>& visit);
};

struct Node {
  std::string name;
  std::string target;
  /// The line of Python that it comes from, or empty.
  std::string source;
  /// The innermost module that it was called in, as in "layer1.0", and that module's class.
  std::string module = {};
  std::string module_type = {};
  /// The line that calls the `autograd.Function` that it was traced from, or empty.
  std::string function_call = {};
  /// Whether the lines that led to it speak of dropping paths or layers.
  bool is_regulariser = false;
  /// Whether its first result is a tensor of integers or bools.
  bool gives_integers = false;
  /// In the order of the schema, if it has one.
  std::vector<Operand> arguments = {};
  std::vector<Operand> results = {};
  std::optional<c10::OperatorHandle> op = std::nullopt;
  Call call = nullptr;
  /// Instead of a call. The second is for a condition that is false.
  std::vector<Block> blocks = {};
  /// Runs the right block, given the arguments, in the mode that they ask for.
  std::function<void(const torch::jit::Stack&, const std::function<void(size_t)>&)> enter = nullptr;
  /// Whether its result was a batch of images with their channels last, when it was exported.
  bool channels_last = false;
  /// The axes of its first result, from the outermost in memory, when it was exported. Empty if
  /// that result was not dense.
  std::vector<int64_t> axis_order = {};
  /// Slots that nothing later needs.
  std::vector<int> last_uses = {};

  /// Takes an ATen operator with its overload, as in "add.Tensor".
  bool calls(std::string_view aten_name) const;
  /// Its operator's name alone, as in "add" for both `add` and `add_`. Empty if it has none.
  std::string kind() const;
  /// Null if its operator has no such argument.
  Operand* argument(std::string_view argument_name);
  /// For messages.
  std::string text() const;
};

struct Graph {
  /// The first slots are the inputs.
  int slot_count = 0;
  Block body;

  /// Visits each use of a slot as an argument or an output.
  void for_each_read(const std::function<void(int& slot)>& visit);
  /// Call it once the nodes are final. Each value is then freed after its last use.
  void plan_memory();
  torch::jit::Stack run(Slots inputs) const;
};

}  // namespace stint::graph
