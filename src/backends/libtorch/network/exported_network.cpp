#include <ATen/ATen.h>
#include <fmt/format.h>

#include "backends/libtorch/network/graph_passes.hpp"
#include "backends/libtorch/network/kinds.hpp"
#include "base/log.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// A graph, and the tensors that it is given.
struct Program {
  graph::Graph graph;
  /// With room for the arguments.
  graph::Slots inputs = {};
  std::vector<int> argument_slots = {};
  /// By output: the buffer that gets it, which is undefined for an argument; or else nothing.
  std::vector<std::optional<at::Tensor>> sinks = {};
  std::vector<std::string> names = {};
};

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

void check_batch_axis(const ExportedFile& file, const std::string& name, const Tree& sizes,
                      int64_t batch_size) {
  const auto range = sizes.empty() ? std::nullopt : file.range_of(sizes[0]);
  if (range && range->first <= 1 && range->second >= batch_size && sizes[0].contains("as_expr"))
    return;
  const std::string has =
      !range ? "no plain batch axis"
      : range->first == range->second
          ? fmt::format("a fixed batch size of {}", range->first)
          : fmt::format("a batch size of {} to {}", range->first, range->second);
  throw InputError(
      fmt::format("{}: the input `{}` has {}, but batches have 1 to {} samples. Export it with an "
                  "example of 2 or more samples, and\n  torch.export.export(model, inputs, "
                  "dynamic_shapes=[{{0: torch.export.Dim.DYNAMIC}}] * len(inputs))",
                  file.path().string(), name, has, batch_size));
}

InputForm form_of(const ExportedFile& file, const std::string& name, const Shape& given,
                  int64_t batch_size) {
  const Tree& meta = file.graph().at("tensor_values").at(name);
  const Tree& sizes = meta.at("sizes");
  check_batch_axis(file, name, sizes, batch_size);
  Shape wanted;
  for (size_t axis = 1; axis < sizes.size(); ++axis) {
    const auto [least, most] = file.range_of(sizes[axis]).value_or(std::pair{1, INT64_MAX});
    wanted.push_back(
        std::clamp(axis <= given.size() ? given[axis - 1] : 1, least, std::max(least, most)));
  }
  if (without_ones(wanted) == without_ones(given)) return {exported_type(meta.at("dtype")), wanted};
  throw InputError(
      fmt::format("{}: a sample of the input `{}` has the shape {}, but the data's has {}",
                  file.path().string(), name, shape_text(wanted), shape_text(given)));
}

class ExportedNetwork final : public Network {
 public:
  explicit ExportedNetwork(const NetworkRequest& request) {
    ExportedFile file(request.config.name);
    for (const ExportedFile::Input& input : file.inputs()) {
      if (!input.name.empty()) add_tensor(file, input);
    }
    frozen_modules_ = freeze_parameters(tensors_, request.config);
    training_ = program_of(file, request, inputs_);
    assign_roles(file, finish(training_));
    if (request.validates) read_evaluation(file, request);
  }

  Outputs run(const std::vector<at::Tensor>& inputs, bool training) override {
    const Program& program = training ? training_ : evaluation_;
    graph::Slots slots = program.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) slots[program.argument_slots.at(i)] = inputs[i];
    const torch::jit::Stack results = program.graph.run(std::move(slots));
    Outputs outputs;
    for (size_t i = 0, place = 0; i < results.size(); ++i) {
      if (const std::optional<at::Tensor>& sink = program.sinks.at(i)) {
        if (sink->defined()) sink->variable_data().copy_(results[i].toTensor().detach());
      } else if (++place; results[i].isTensor()) {
        outputs.emplace_back(place <= program.names.size() ? program.names[place - 1] : "",
                             results[i].toTensor());
      }
    }
    return outputs;
  }

 private:
  at::Tensor add_tensor(ExportedFile& file, const ExportedFile::Input& input) {
    using enum NetworkTensor::Role;
    tensors_.push_back({input.name, file.tensor(input.name),
                        input.is_parameter ? kParameter : kConstant, input.listed});
    return tensors_.back().tensor;
  }

  /// The evaluation graph shares the listed tensors and all state by name. Its other constants are
  /// its own.
  at::Tensor tensor_for(ExportedFile& file, const ExportedFile::Input& input, bool is_second) {
    const auto known = std::ranges::find(tensors_, input.name, &NetworkTensor::name);
    if (!is_second) return known->tensor;
    const bool shared =
        known != tensors_.end() && (known->listed || known->role == NetworkTensor::Role::kState);
    if (!shared && !input.listed) return add_tensor(file, input);
    if (shared && known->tensor.sizes() == file.tensor(input.name).sizes()) return known->tensor;
    throw InputError(fmt::format(
        "--eval-model: {} has {}, which the training model lacks or has in another shape",
        file.path().string(), input.name));
  }

  Program program_of(ExportedFile& file, const NetworkRequest& request,
                     std::vector<InputForm>& forms) {
    const bool is_second = file.path() != request.config.name;
    Program program{graph::read_graph(file, request.device)};
    if (&forms == &inputs_ && graph::is_for_evaluation(program.graph)) {
      log::warn(
          "{} seems to be exported after `model.eval()`: no dropout or batch norm in it trains",
          request.config.name);
    }
    keep_frozen_buffers(file, program.graph);
    std::map<std::string, at::Tensor> by_name;
    for (const ExportedFile::Input& input : file.inputs()) {
      if (input.name.empty() && !input.value.empty())
        program.argument_slots.push_back(static_cast<int>(program.inputs.size()));
      program.inputs.emplace_back();
      if (!input.name.empty())
        program.inputs.back() = by_name[input.name] = tensor_for(file, input, is_second);
    }
    for (const auto& buffer : file.output_buffers())
      program.sinks.push_back(buffer ? std::optional(by_name[*buffer]) : std::nullopt);
    program.names = file.output_names();

    check_argument_count(request, program.argument_slots.size(), program.argument_slots.size());
    for (const int slot : program.argument_slots) {
      InputForm form = form_of(file, file.inputs()[slot].value,
                               request.data.fields[forms.size()].spec.shape, request.batch_size);
      const int table = graph::find_embedding_table(program.graph, slot).value_or(-1);
      if (table >= 0 && table < std::ssize(program.inputs) && program.inputs[table].isTensor())
        form.token_count = program.inputs[table].toTensor().size(0);
      forms.push_back(std::move(form));
    }
    return program;
  }

  void keep_frozen_buffers(const ExportedFile& file, graph::Graph& graph) const {
    std::set<int> slots;
    for (int slot = 0; slot < std::ssize(file.inputs()); ++slot) {
      const ExportedFile::Input& input = file.inputs()[slot];
      if (input.listed && !input.is_parameter && frozen_modules_.contains(module_of(input.name)))
        slots.insert(slot);
    }
    graph::keep_buffers(graph, slots);
  }

  static graph::Writes finish(Program& program) {
    graph::remove_idle_dropout(program.graph);
    graph::Writes writes = graph::find_writes(program.graph);
    graph::use_own_operators(program.graph, writes.needs_layout);
    graph::fuse_nodes(program.graph, writes);
    program.graph.plan_memory();
    return writes;
  }

  void assign_roles(const ExportedFile& file, const graph::Writes& writes) {
    std::set<const void*> changed;
    for (size_t slot = 0; slot < file.inputs().size(); ++slot) {
      if (writes.changed[slot] && training_.inputs[slot].isTensor())
        changed.insert(training_.inputs[slot].unsafeToTensorImpl());
    }
    for (const std::optional<at::Tensor>& sink : training_.sinks) {
      if (sink) changed.insert(sink->unsafeGetTensorImpl());
    }
    for (NetworkTensor& item : tensors_) {
      if (item.role == NetworkTensor::Role::kConstant &&
          changed.contains(item.tensor.unsafeGetTensorImpl()))
        item.role = NetworkTensor::Role::kState;
    }
  }

  void read_evaluation(ExportedFile& file, const NetworkRequest& request) {
    std::vector<InputForm> forms;
    if (!request.config.eval_file.empty()) {
      ExportedFile second(request.config.eval_file);
      evaluation_ = program_of(second, request, forms);
      const auto alike = [](const InputForm& a, const InputForm& b) {
        return a.type == b.type && a.shape == b.shape;
      };
      if (!std::ranges::equal(forms, inputs_, alike))
        throw InputError("--eval-model takes other inputs than --model");
    } else {
      evaluation_ = program_of(file, request, forms);
      graph::switch_to_evaluation(evaluation_.graph);
      if (const graph::Node* node = graph::find_random_node(evaluation_.graph)) {
        throw InputError(
            fmt::format("{}: {} has no training flag to switch, so validation would be random. "
                        "Export the model again for --eval-model:\n  "
                        "torch.export.save(torch.export.export(model.eval(), inputs, "
                        "dynamic_shapes=shapes), \"eval.pt2\")",
                        file.path().string(), node->text()));
      }
    }
    finish(evaluation_);
  }

  std::set<std::string> frozen_modules_;
  Program training_;
  Program evaluation_;
};

}  // namespace

std::unique_ptr<Network> make_exported_network(const NetworkRequest& request) {
  return std::make_unique<ExportedNetwork>(request);
}

}  // namespace stint
