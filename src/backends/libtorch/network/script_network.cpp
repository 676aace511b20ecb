#include <fmt/format.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/constant_propagation.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "backends/libtorch/network/archive.hpp"
#include "backends/libtorch/network/kinds.hpp"
#include "backends/libtorch/network/operators.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

namespace jit = torch::jit;

void for_each_node(jit::Block* block, const std::function<void(jit::Node&)>& visit) {
  for (jit::Node* node : block->nodes()) {
    visit(*node);
    for (jit::Block* inner : node->blocks()) for_each_node(inner, visit);
  }
}

/// Tracing bakes in devices and tensors.
void retarget(jit::Node& node, at::Device device) {
  if (node.kind() != c10::prim::Constant || !node.hasAttribute(c10::attr::value)) return;
  if (node.output()->type()->kind() == c10::TypeKind::DeviceObjType) {
    node.s_(c10::attr::value, device.str());
  } else if (node.kindOf(c10::attr::value) == jit::AttributeKind::t &&
             node.t(c10::attr::value).dim() > 0) {
    node.t_(c10::attr::value, node.t(c10::attr::value).to(device));
  }
}

void use_own_settings(jit::Node& node) {
  const c10::FunctionSchema* schema = node.kind().is_aten() ? node.maybeSchema() : nullptr;
  for (size_t i = 0;
       schema != nullptr && i < std::min(schema->arguments().size(), node.inputs().size()); ++i) {
    const std::optional<bool> value = setting_for(schema->arguments()[i].name());
    if (!value) continue;
    const jit::WithInsertPoint before(&node);
    node.replaceInput(i, node.owningGraph()->insertConstant(*value));
  }
}

void set_momentum(jit::Node& node, double momentum) {
  constexpr size_t kMomentum = 6;
  if (node.kind() != c10::aten::batch_norm) return;
  const jit::WithInsertPoint before(&node);
  node.replaceInput(kMomentum, node.owningGraph()->insertConstant(momentum));
}

/// Notes what a cross-entropy with the reduction "mean" leaves out or weighs.
void note_uneven_mean(const jit::Node& node, UnevenMeans& uneven) {
  const c10::FunctionSchema* schema = node.kind().is_aten() ? node.maybeSchema() : nullptr;
  if (schema == nullptr || !schema->argumentIndexWithName("ignore_index")) return;
  const auto constant = [&](const char* name) { return jit::toIValue(node.namedInput(name)); };
  if (const auto reduction = constant("reduction");
      reduction && reduction->toInt() != at::Reduction::Mean)
    return;
  if (const auto label = constant("ignore_index")) uneven.labels.push_back(label->toInt());
  uneven.has_weights |= node.namedInput("weight")->type()->kind() == c10::TypeKind::TensorType;
}

/// Of the tensors and numbers in it, however they are nested.
std::string nested_digest(const c10::IValue& value) {
  std::string text;
  value.visit([&](const c10::IValue& part) {
    if (part.isTensor() && part.toTensor().defined()) text += digest_of(part.toTensor());
    if (part.isScalar() || part.isString()) text += c10::str(part, ",");
    return false;
  });
  return text;
}

void check_node(const jit::Node& node, const NetworkRequest& request) {
  const auto refuse = [&](const std::string& problem) {
    throw InputError(fmt::format("{}: {}", request.config.name, problem));
  };
  if (node.kind() == c10::prim::SetAttr) {
    refuse(
        fmt::format("it assigns to `self.{0}`, which no checkpoint would hold. Make that a buffer, "
                    "and write `self.{0}.copy_(...)`",
                    node.s(c10::attr::name)));
  }
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema == nullptr) return;
  if (request.sync_bn && node.kind() == c10::aten::batch_norm)
    refuse("--sync-bn cannot reach its batch norms: it works on built-in and .pt2 models");
  if (const std::string why = why_forbidden(*schema); !why.empty())
    refuse(fmt::format("it calls {}, which {}", schema->name(), why));
  for (size_t i = 0; i < schema->arguments().size() && i < node.inputs().size(); ++i) {
    const std::string& name = schema->arguments()[i].name();
    if (!request.validates || !is_training_flag(name) || name == "use_input_stats" ||
        jit::toIValue(node.input(i)) != c10::IValue(true)) {
      continue;
    }
    refuse(
        fmt::format("its {} trains in validation too, as after `torch.jit.trace`. Save it with "
                    "`torch.jit.script(model)`, export it as .pt2, or give --val-fraction 0",
                    schema->name()));
  }
}

Outputs outputs_of(const c10::IValue& result) {
  if (result.isTensor()) return {{"", result.toTensor()}};
  Outputs outputs;
  if (result.isGenericDict()) {
    for (const auto& item : result.toGenericDict()) {
      if (item.key().isString() && item.value().isTensor())
        outputs.emplace_back(item.key().toStringRef(), item.value().toTensor());
    }
  } else if (result.isTuple() || result.isList()) {
    const auto names = result.isTuple() ? result.toTupleRef().type()->names() : std::nullopt;
    const at::ArrayRef<c10::IValue> items =
        result.isTuple() ? result.toTupleRef().elements().asArrayRef() : result.toListRef();
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].isTensor()) outputs.emplace_back(names ? (*names)[i] : "", items[i].toTensor());
    }
  }
  return outputs;
}

jit::Module load_script(const Path& path) {
  Archive archive(path);
  for (const std::string& name : archive.names()) {
    if (!name.ends_with(".py") || archive.text(name).find("def __setstate__") == std::string::npos)
      continue;
    throw InputError(path.string() + " has a `__setstate__`, which would run while it is loaded");
  }
  return jit::load(path.string(), at::kCPU);
}

class ScriptNetwork final : public Network {
 public:
  explicit ScriptNetwork(const NetworkRequest& request)
      : module_(load_script(request.config.name)) {
    // The optimiser would choose other kernels after the first calls, and so after each resume.
    jit::setGraphExecutorOptimize(false);
    const jit::Method forward = module_.get_method("forward");
    jit::Inline(*forward.graph());
    for_each_node(forward.graph()->block(), [&](jit::Node& node) {
      retarget(node, request.device);
      use_own_settings(node);
      check_node(node, request);
      if (request.config.bn_momentum != ModelConfig().bn_momentum)
        set_momentum(node, request.config.bn_momentum);
    });
    // Folding shows which branches are dead, and what the arguments of a loss are.
    std::shared_ptr<jit::Graph> folded = forward.graph()->copy();
    jit::ConstantPropagationImmutableTypes(folded);
    for_each_node(folded->block(), [&](jit::Node& node) { note_uneven_mean(node, uneven_); });
    list_tensors();
    frozen_modules_ = freeze_parameters(tensors_, request.config, findings_);

    const auto arguments = std::span(forward.function().getSchema().arguments()).subspan(1);
    check_argument_count(
        request, std::ranges::count_if(arguments, [](const auto& a) { return !a.default_value(); }),
        arguments.size());
    const std::span<const Field> inputs = request.data.inputs();
    for (const Field& input : inputs)
      inputs_.push_back({input.is_integer ? at::kLong : at::kFloat});
    if (request.own_loss && arguments.size() > inputs.size()) inputs_.push_back({std::nullopt});
    std::vector<std::string> names;
    for (const c10::Argument& argument : arguments) names.push_back(argument.name());
    for (const size_t place : match_arguments(request, names, inputs_.size(), findings_))
      keywords_.push_back(names[place]);
  }

  Outputs run(const std::vector<at::Tensor>& inputs, bool training) override {
    if (std::exchange(training_, training) != training) {
      module_.train(training);
      for (jit::NameModule item : module_.named_modules()) {
        if (frozen_modules_.contains(item.name)) item.value.eval();
      }
    }
    jit::Kwargs arguments;
    for (size_t i = 0; i < inputs.size(); ++i) arguments[keywords_[i]] = inputs[i];
    return outputs_of(module_.forward({}, arguments));
  }

  std::map<std::string, std::string> attribute_digests() const override {
    std::map<std::string, std::string> digests;
    for (const auto& [name, value] : module_.named_attributes()) {
      if (!value.isTensor() && !value.isModule() && !value.isBool())
        digests[name] = nested_digest(value);
    }
    return digests;
  }

 private:
  void list_tensors() {
    std::set<std::string> listed;
    for (const auto& [name, tensor] : module_.named_parameters()) {
      tensors_.push_back({name, tensor, NetworkTensor::Role::kParameter});
      listed.insert(name);
    }
    for (const auto& [name, tensor] : module_.named_buffers()) {
      tensors_.push_back({name, tensor, guess_role(tensor)});
      listed.insert(name);
    }
    for (const auto& [name, value] : module_.named_attributes()) {
      if (value.isTensor() && !listed.contains(name))
        tensors_.push_back({name, value.toTensor(), NetworkTensor::Role::kConstant, false});
    }
  }

  jit::Module module_;
  /// The argument of `forward` for each input.
  std::vector<std::string> keywords_;
  std::set<std::string> frozen_modules_;
  std::optional<bool> training_;
};

}  // namespace

std::unique_ptr<Network> make_script_network(const NetworkRequest& request) {
  return std::make_unique<ScriptNetwork>(request);
}

std::string script_digest(const Path& path) {
  Archive archive(path);
  std::vector<std::string> names = archive.names();
  std::ranges::sort(names);
  Checksum digest;
  for (const std::string& name : names) {
    if (name.ends_with(".py") || name == "data.pkl" || name.starts_with("constants"))
      digest.add(bytes_of(archive.text(name)));
  }
  return digest.hex();
}

}  // namespace stint
