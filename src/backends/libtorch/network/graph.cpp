#include "backends/libtorch/network/graph.hpp"

#include <ATen/ScalarOps.h>
#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint::graph {
namespace {

using c10::IValue;
using torch::jit::Stack;

void store(const Operand& result, IValue value, Slots& slots) {
  if (result.slot >= 0) {
    slots[result.slot] = std::move(value);
    return;
  }
  if (result.items.empty()) return;
  const at::ArrayRef<IValue> items = value.toListRef();
  TORCH_CHECK(items.size() == result.items.size(), "it gives ", items.size(),
              " tensors, but was exported with ", result.items.size());
  for (size_t i = 0; i < items.size(); ++i) store(result.items[i], items[i], slots);
}

void visit_slots(std::vector<Operand>& operands, const std::function<void(int&)>& visit) {
  for (Operand& operand : operands) {
    if (operand.slot >= 0) visit(operand.slot);
    visit_slots(operand.items, visit);
  }
}

Stack run_block(const Block& block, Slots& slots) {
  Stack stack;
  for (const Node& node : block.nodes) {
    try {
      for (const Operand& argument : node.arguments) stack.push_back(argument.value(slots));
      if (node.enter) {
        node.enter(std::exchange(stack, {}),
                   [&](size_t i) { stack = run_block(node.blocks[i], slots); });
      } else {
        node.call(stack);
      }
      for (size_t i = 0; i < std::min(stack.size(), node.results.size()); ++i)
        store(node.results[i], std::move(stack[i]), slots);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      throw Error(fmt::format("{} failed: {}", node.text(), error.what_without_backtrace()));
    }
    stack.clear();
    for (const int slot : node.last_uses) slots[slot] = IValue();
  }
  for (const Operand& output : block.outputs) stack.push_back(output.value(slots));
  return stack;
}

}  // namespace

IValue Operand::value(const Slots& slots) const {
  if (slot >= 0) return converted(slots[slot]);
  if (items.empty()) return constant;
  c10::impl::GenericList list(type ? type->containedType(0) : c10::TensorType::get());
  list.reserve(items.size());
  for (const Operand& item : items) list.push_back(item.value(slots));
  return list;
}

IValue Operand::converted(IValue value) const {
  if (!type || value.isTensor() || !value.isScalar()) return value;
  if (type->kind() == c10::TypeKind::TensorType)
    return at::native::wrapped_scalar_tensor(value.toScalar());
  if (type->kind() == c10::TypeKind::FloatType) return value.toScalar().toDouble();
  if (type->kind() == c10::TypeKind::BoolType) return value.toScalar().toBool();
  return type->kind() == c10::TypeKind::IntType ? IValue(value.toScalar().toLong()) : value;
}

void Operand::for_each_slot(const std::function<void(int)>& visit) const {
  if (slot >= 0) visit(slot);
  for (const Operand& item : items) item.for_each_slot(visit);
}

bool Node::calls(std::string_view aten_name) const {
  constexpr std::string_view kPrefix = "torch.ops.aten.";
  return op && target.starts_with(kPrefix) && target.substr(kPrefix.size()) == aten_name;
}

std::string Node::kind() const {
  if (!op) return "";
  std::string own = op->schema().name();
  if (own.ends_with('_') && !own.ends_with("__")) own.pop_back();
  return own.substr(own.rfind(':') + 1);
}

Operand* Node::argument(std::string_view argument_name) {
  const std::optional<int> place =
      op ? op->schema().argumentIndexWithName(argument_name) : std::nullopt;
  return place ? &arguments[*place] : nullptr;
}

std::string Node::text() const {
  return fmt::format("the node `{}` ({}{})", name, target,
                     source.empty() ? "" : ", from `" + source + "`");
}

void Block::for_each_node(const std::function<void(Node&)>& visit) {
  for (Node& node : nodes) {
    for (Block& inner : node.blocks) inner.for_each_node(visit);
    visit(node);
  }
}

void Graph::for_each_read(const std::function<void(int& slot)>& visit) {
  visit_slots(body.outputs, visit);
  body.for_each_node([&](Node& node) {
    visit_slots(node.arguments, visit);
    for (Block& inner : node.blocks) visit_slots(inner.outputs, visit);
  });
}

void Graph::plan_memory() {
  std::vector<Node*> last(slot_count);
  body.for_each_node([&](Node& node) {
    const auto note = [&](int slot) { last[slot] = &node; };
    visit_slots(node.arguments, note);
    visit_slots(node.results, note);
    for (Block& inner : node.blocks) visit_slots(inner.outputs, note);
  });
  visit_slots(body.outputs, [&](int slot) { last[slot] = nullptr; });
  for (int slot = 0; slot < slot_count; ++slot) {
    if (last[slot] != nullptr) last[slot]->last_uses.push_back(slot);
  }
}

Stack Graph::run(Slots inputs) const {
  inputs.resize(slot_count);
  return run_block(body, inputs);
}

}  // namespace stint::graph
