#include <ATen/autocast_mode.h>
#include <fmt/format.h>

#include <numeric>
#include <ranges>

#include "backends/libtorch/network/graph_passes.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint::graph {
namespace {

/// Slots by the names of one block's values.
using Scope = std::map<std::string, int>;

c10::TypePtr without_optional(const c10::TypePtr& type) {
  return type && type->kind() == c10::TypeKind::OptionalType ? type->containedType(0) : type;
}

/// Reads where in the model's Python a node comes from.
void read_origin(const Tree& metadata, Node& node) {
  const std::string trace = metadata.value("stack_trace", "");
  // One line of code for each frame, and each frame is a function named `forward`.
  std::vector<std::string> lines;
  for (const std::string& line : split(trace, '\n')) {
    if (line.starts_with("File ")) {
      lines.emplace_back();
    } else if (!lines.empty() && lines.back().empty()) {
      lines.back() = line.substr(0, 200);
    }
  }
  if (!lines.empty()) node.source = lines.back();
  const std::string stack = metadata.value("nn_module_stack", "");
  const std::vector<std::string> modules = split(stack, ';');
  if (const auto parts = split(modules.back(), ','); parts.size() == 3)
    std::tie(node.module, node.module_type) = std::pair(parts[1], parts[2]);
  // A frame that is neither a module's nor called by name is an autograd.Function's.
  const auto by_name = std::ranges::count_if(
      lines, [](const std::string& line) { return line.find(".forward(") != std::string::npos; });
  // A module that `forward` makes itself is not on the stack either.
  const bool is_module =
      lines.size() > 1 && lines[lines.size() - 2].find(".apply(") == std::string::npos &&
      (lines[lines.size() - 2].find(")(") != std::string::npos ||
       trace.find("/torch/nn/modules/", trace.rfind("File \"")) != std::string::npos);
  if (!stack.empty() && std::ssize(lines) > std::ssize(modules) + by_name && !is_module)
    node.function_call =
        lines[lines.size() - 2].empty() ? node.module_type : lines[lines.size() - 2];
  std::string words = lower_case(node.module_type + node.source);
  std::erase(words, '_');
  for (const char* word : {"droppath", "stochasticdepth", "layerdrop", "dropconnect", "dropblock"})
    node.is_regulariser |= words.find(word) != std::string::npos;
}

/// Makes `squeeze` drop only the axes that had length 1 in the export, and so never the batch's.
void spare_batch_axis(const Tree& graph, const Tree& fields, Node& node) {
  if (!node.op || node.kind() != "squeeze") return;
  const std::string name = node.op->schema().name();
  const Tree& input = fields.at("inputs").at(0).at("arg").at("as_tensor");
  const Tree& sizes = graph.at("tensor_values").at(input.at("name").get<std::string>()).at("sizes");
  std::vector<int64_t> axes(sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (const Operand* given = node.argument("dim")) {
    if (given->slot >= 0 || !given->items.empty() || sizes.empty()) return;
    axes = given->constant.isInt() ? std::vector{given->constant.toInt()}
                                   : given->constant.toIntVector();
  }
  std::erase_if(axes, [&](int64_t axis) {
    return !sizes.at(axis < 0 ? axis + sizes.size() : axis).contains("as_int");
  });
  const auto by_axes = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "dims");
  node.op = by_axes;
  node.arguments = {node.arguments[0], {axes}};
  node.call = [by_axes](torch::jit::Stack& stack) { by_axes.callBoxed(stack); };
}

/// Sizes or strides. A symbolic one takes its value in the export's example, or 0 if unknown.
std::vector<int64_t> example_values(const Tree& values) {
  std::vector<int64_t> result;
  for (const Tree& value : values) {
    const Tree& known = value.contains("as_expr") ? value["as_expr"].value("hint", Tree()) : value;
    result.push_back(known.is_object() ? known.value("as_int", int64_t{0}) : 0);
  }
  return result;
}

/// Empty unless the tensor is dense.
std::vector<int64_t> axis_order_of(const std::vector<int64_t>& sizes,
                                   const std::vector<int64_t>& strides) {
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return strides.at(axis); });
  int64_t inner = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (sizes[axis] < 1 || (sizes[axis] > 1 && strides[axis] != inner)) return {};
    inner *= sizes[axis];
  }
  return order;
}

void read_layout(const Tree& graph, const Tree& fields, Node& node) {
  const Tree& outputs = fields.at("outputs");
  if (outputs.empty() || !outputs[0].contains("as_tensor")) return;
  const Tree& values = graph.at("tensor_values");
  const auto found = values.find(outputs[0]["as_tensor"].at("name").get<std::string>());
  if (found == values.end()) return;
  // The file's own numbers for uint8 to int64, and for bool.
  node.gives_integers = found->at("dtype") <= 5 || found->at("dtype") == 12;
  const Tree& strides = found->at("strides");
  const auto is_one = [&](size_t axis) { return strides[axis].value("as_int", int64_t{0}) == 1; };
  node.channels_last = strides.size() == 4 && is_one(1) && !is_one(3);
  node.axis_order = axis_order_of(example_values(found->at("sizes")), example_values(strides));
}

/// Takes a name such as "torch.ops.aten.add.Tensor".
std::optional<c10::OperatorHandle> find_operator(const std::string& target) {
  const std::vector<std::string> parts = split(target, '.');
  if (parts.size() != 5 || !target.starts_with("torch.ops.")) return std::nullopt;
  return c10::Dispatcher::singleton().findSchema(
      {parts[2] + "::" + parts[3], parts[4] == "default" ? "" : parts[4]});
}

class Reader {
 public:
  Reader(const ExportedFile& file, at::Device device) : file_(file), device_(device) {}

  Graph read() {
    Scope scope;
    for (const ExportedFile::Input& input : file_.inputs()) scope[input.value] = slot_count_++;
    Block body = read_block(file_.graph(), scope);
    return {slot_count_, std::move(body)};
  }

 private:
  Block read_block(const Tree& graph, Scope& scope) {
    Block block;
    for (const Tree& fields : graph.at("nodes")) {
      Node node{.name = "", .target = fields.at("target"), .source = ""};
      read_origin(fields.at("metadata"), node);
      if (fields.contains("name") && fields["name"].is_string())
        node.name = fields["name"].get<std::string>();
      if (node.name.empty() && !fields.at("outputs").empty())
        node.name = fields["outputs"][0].flatten().front().dump();
      // Types and devices are this run's choice.
      if (node.target == "torch.ops.aten._assert_tensor_metadata.default") continue;
      try {
        read_node(fields, scope, node);
        read_layout(graph, fields, node);
        spare_batch_axis(graph, fields, node);
      } catch (const InputError&) {
        throw;
      } catch (const std::exception& error) {
        refuse(node, fmt::format("cannot be read: {:.300}", error.what()));
      }
      block.nodes.push_back(std::move(node));
    }
    for (const Tree& output : graph.at("outputs"))
      block.outputs.push_back(operand(output, nullptr, scope));
    return block;
  }

  void read_node(const Tree& fields, Scope& scope, Node& node) {
    if (node.target.starts_with("torch.ops.higher_order.")) {
      read_higher_order(fields.at("inputs"), scope, node);
    } else if (Call call = number_function(node.target)) {
      node.call = std::move(call);
      for (const Tree& input : fields.at("inputs"))
        node.arguments.push_back(operand(input.at("arg"), nullptr, scope));
      if (node.arguments.empty()) throw Error("it has no arguments");
    } else {
      read_operator(fields.at("inputs"), scope, node);
    }
    for (const Tree& output : fields.at("outputs"))
      node.results.push_back(operand(output, nullptr, scope, /*defines=*/true));
  }

  void read_operator(const Tree& inputs, Scope& scope, Node& node) {
    node.op = find_operator(node.target);
    if (!node.op) {
      refuse(
          node,
          "is not an operator of this libtorch. If it is made of PyTorch's own, save "
          "`program.run_decompositions({THE_OPERATOR: ITS_PYTHON_FUNCTION})`. Else write it with "
          "them, or link its library into a program of your own");
    }
    const c10::FunctionSchema& schema = node.op->schema();
    if (const std::string why = why_forbidden(schema); !why.empty())
      refuse(
          node,
          why + ". Do that outside `forward`, and keep a tensor with `self.register_buffer(...)`");
    size_t given = 0;
    for (const c10::Argument& wanted : schema.arguments()) {
      const auto input = std::ranges::find_if(
          inputs, [&](const Tree& item) { return item.at("name") == wanted.name(); });
      if (input != inputs.end()) {
        node.arguments.push_back(operand(input->at("arg"), wanted.type(), scope));
        ++given;
      } else if (const auto& fallback = wanted.default_value()) {
        node.arguments.push_back({*fallback});
      } else {
        throw Error("it lacks the argument " + wanted.name());
      }
    }
    if (given < inputs.size()) throw Error("it has arguments that this libtorch does not know");
    node.call = [op = *node.op](torch::jit::Stack& stack) { op.callBoxed(stack); };
  }

  /// Its inputs are its own arguments, then its graphs, then what those take.
  void read_higher_order(const Tree& inputs, Scope& scope, Node& node) {
    using Run = const std::function<void(size_t)>&;
    using Arguments = const torch::jit::Stack&;
    if (node.target.ends_with(".wrap_with_set_grad_enabled")) {
      node.enter = [](Arguments own, Run run) {
        const at::AutoGradMode mode(own.at(0).toBool());
        run(0);
      };
    } else if (node.target.ends_with(".wrap_with_autocast")) {
      node.enter = [device = device_.type()](Arguments own, Run run) {
        const at::ScalarType type = own.at(1).isNone() ? at::autocast::get_autocast_dtype(device)
                                                       : own.at(1).toScalarType();
        const Autocast mode(own.at(2).toBool() ? type : at::kFloat, device);
        run(0);
      };
    } else if (node.target.ends_with(".cond")) {
      node.enter = [](Arguments own, Run run) {
        run((own.at(0).isTensor() ? own[0].toTensor().is_nonzero() : own[0].toBool()) ? 0 : 1);
      };
    } else {
      refuse(node,
             "is control flow that Stint does not run. Write it as a plain `for` loop, which "
             "export unrolls");
    }
    std::vector<const Tree*> graphs;
    std::vector<Operand> passed;
    for (const Tree& input : inputs) {
      const Tree& argument = input.at("arg");
      if (argument.contains("as_graph")) {
        graphs.push_back(&argument["as_graph"].at("graph"));
      } else if (Operand read = operand(argument, nullptr, scope); graphs.empty()) {
        node.arguments.push_back(std::move(read));
      } else if (read.items.empty()) {
        passed.push_back(std::move(read));
      } else {
        passed.insert(passed.end(), read.items.begin(), read.items.end());
      }
    }
    if (graphs.size() != (node.target.ends_with(".cond") ? 2 : 1)) throw Error("it lacks a graph");
    for (const Tree* graph : graphs) {
      Scope inner;
      for (size_t i = 0; i < graph->at("inputs").size(); ++i) {
        const Tree name = graph->at("inputs")[i].flatten().front();
        if (name.is_string() && passed.at(i).slot >= 0) inner[name] = passed[i].slot;
      }
      node.blocks.push_back(read_block(*graph, inner));
    }
  }

  /// `tagged` is a map of one entry, whose key tells the kind.
  Operand operand(const Tree& tagged, const c10::TypePtr& wanted, Scope& scope,
                  bool defines = false) {
    const std::string kind = tagged.begin().key();
    const Tree& value = tagged.front();
    Operand result{.type = without_optional(wanted)};
    if (kind == "name" || kind == "as_name") {
      if (defines) scope[value] = slot_count_++;
      if (!scope.contains(value)) throw Error("nothing defines " + value.dump());
      result.slot = scope[value];
    } else if (value.is_array()) {
      return list(kind, value, result.type, scope, defines);
    } else if (value.is_object() && value.size() == 1 && kind != "as_device") {
      return operand(value, wanted, scope, defines);
    } else {
      result.constant = result.converted(constant(kind, value));
    }
    return result;
  }

  Operand list(const std::string& kind, const Tree& values, const c10::TypePtr& type, Scope& scope,
               bool defines) {
    const bool typed = type && type->kind() == c10::TypeKind::ListType;
    Operand result{.type = typed ? type : nullptr};
    if (type && !typed) throw Error("it has a list where its operator takes " + type->str());
    const c10::TypePtr element = typed ? type->containedType(0) : nullptr;
    // "as_float_lists" holds "as_floats", which holds "as_float".
    const std::string element_kind = kind.ends_with("_lists")
                                         ? kind.substr(0, kind.rfind('_')) + "s"
                                         : kind.substr(0, kind.size() - 1);
    for (const Tree& value : values)
      result.items.push_back(operand(value.is_object() ? value : Tree{{element_kind, value}},
                                     element, scope, defines));
    bool varies = false;
    result.for_each_slot([&](int) { varies = true; });
    if (varies) return result;
    if (!values.empty()) return {result.value({})};
    return {c10::impl::GenericList(element ? element : c10::TensorType::get())};
  }

  c10::IValue constant(const std::string& kind, const Tree& value) const {
    if (kind == "as_none") return {};
    if (kind == "as_bool") return value.get<bool>();
    if (kind == "as_int") return value.get<int64_t>();
    if (kind == "as_float")
      return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
    if (kind == "as_string") return value.get<std::string>();
    if (kind == "as_complex") return c10::complex<double>(value.at("real"), value.at("imag"));
    if (kind == "as_scalar_type") return exported_type(value);
    if (kind == "as_memory_format") return exported_format(value);
    if (kind == "as_device") return device_;
    constexpr int kStrided = 7;
    if (kind == "as_layout" && value == kStrided) return at::kStrided;
    throw Error(fmt::format("it has an argument {} {:.80}", kind, value.dump()));
  }

  [[noreturn]] void refuse(const Node& node, const std::string& problem) const {
    throw InputError(fmt::format("{}: {} {}", file_.path().string(), node.text(), problem));
  }

  const ExportedFile& file_;
  at::Device device_;
  int slot_count_ = 0;
};

}  // namespace

Graph read_graph(const ExportedFile& file, at::Device device) {
  return Reader(file, device).read();
}

}  // namespace stint::graph
