#include <ATen/ATen.h>
#include <fmt/format.h>

#include "backends/libtorch/network/graph_checks.hpp"
#include "backends/libtorch/network/graph_counts.hpp"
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
  /// In the order of the data's fields.
  std::vector<int> argument_slots = {};
  /// Frozen buffers that the graph writes to, of which it gets a copy.
  std::vector<int> scratch_slots = {};
  graph::NamedInputs described = {};
  /// By output: the buffer that gets it, which is undefined for an argument; or else nothing.
  std::vector<std::optional<at::Tensor>> sinks = {};
  std::vector<std::string> names = {};

  /// Of what `forward` returns. One that is a constant is -1.
  std::vector<int> result_slots() const {
    std::vector<int> slots;
    for (size_t i = 0; i < sinks.size(); ++i) {
      if (!sinks[i]) slots.push_back(graph.body.outputs.at(i).slot);
    }
    return slots;
  }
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

/// Finds the argument for each of the data's fields, and returns how it takes that.
std::vector<InputForm> match_inputs(const ExportedFile& file, const NetworkRequest& request,
                                    Program& program, Trial& findings) {
  std::vector<int> slots;
  std::vector<std::string> names;
  for (int slot = 0; slot < std::ssize(file.inputs()); ++slot) {
    const ExportedFile::Input& input = file.inputs()[slot];
    if (!input.name.empty() || input.value.empty()) continue;
    slots.push_back(slot);
    names.push_back(input.value);
  }
  check_argument_count(request, slots.size(), slots.size());
  std::vector<InputForm> forms;
  for (const size_t place : match_arguments(request, names, slots.size(), findings)) {
    program.argument_slots.push_back(slots[place]);
    InputForm form = form_of(file, names[place], request.data.fields[forms.size()].spec.shape,
                             request.batch_size);
    const int table = graph::find_embedding_table(program.graph, slots[place]).value_or(-1);
    if (table >= 0 && table < std::ssize(program.inputs) && program.inputs[table].isTensor())
      form.token_count = program.inputs[table].toTensor().size(0);
    forms.push_back(std::move(form));
  }
  return forms;
}

void naming_file(const ExportedFile& file, const std::function<void()>& check) {
  try {
    check();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.path().string(), error.what()));
  }
}

class ExportedNetwork final : public Network {
 public:
  explicit ExportedNetwork(const NetworkRequest& request) {
    ExportedFile file(request.config.name);
    for (const ExportedFile::Input& input : file.inputs()) {
      if (!input.name.empty()) add_tensor(file, input);
    }
    frozen_modules_ = freeze_parameters(tensors_, request.config, findings_);
    training_ = program_of(file, request, inputs_, findings_);
    naming_file(file, [&] {
      graph::check_parameters_stay(training_.graph);
      if (request.trains) check_for_training(request);
    });
    assign_roles(file, finish(training_, request));
    if (request.validates) read_evaluation(file, request);
  }

  Outputs run(const std::vector<at::Tensor>& inputs, bool training) override {
    const Program& program = training ? training_ : evaluation_;
    graph::Slots slots = program.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) slots[program.argument_slots.at(i)] = inputs[i];
    for (const int slot : program.scratch_slots) slots[slot] = slots[slot].toTensor().clone();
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

  void check_for_training(const NetworkRequest& request) {
    graph::check_training_mode(training_.graph, training_.described);
    if (request.sync_bn) graph::check_norms_are_whole(training_.graph);
    for (const std::string& call : graph::check_functions(training_.graph, training_.described)) {
      findings_.notes.push_back(
          fmt::format("export keeps only the `forward` of the autograd.Function in `{}`, so the "
                      "gradient is that of its `forward`",
                      call));
    }
    if (request.config.bn_momentum != ModelConfig().bn_momentum)
      graph::set_momentum(training_.graph, request.config.bn_momentum);
  }

  Program program_of(ExportedFile& file, const NetworkRequest& request,
                     std::vector<InputForm>& forms, Trial& findings, bool is_second = false) {
    Program program{graph::read_graph(file, request.device)};
    const std::vector<std::optional<std::string>> replaced = file.output_buffers();
    std::map<std::string, at::Tensor> sinks;
    std::set<int> frozen;
    for (const ExportedFile::Input& input : file.inputs()) {
      const at::Tensor tensor =
          input.name.empty() ? at::Tensor() : tensor_for(file, input, is_second);
      const bool is_frozen =
          input.listed && !input.is_parameter && frozen_modules_.contains(module_of(input.name));
      if (is_frozen) frozen.insert(static_cast<int>(program.inputs.size()));
      sinks[input.name] = is_frozen ? at::Tensor() : tensor;
      program.inputs.push_back(tensor.defined() ? c10::IValue(tensor) : c10::IValue());
      // A norm that is switched to evaluation gives its statistics back as they were.
      const bool is_replaced = std::ranges::count(replaced, input.name) > 0 &&
                               input.name.find("running_") == std::string::npos;
      program.described.push_back({input.name, input.is_parameter,
                                   tensor.defined() && tensor.requires_grad(), is_frozen,
                                   is_replaced});
    }
    graph::keep_buffers(program.graph, frozen);
    for (const auto& buffer : replaced)
      program.sinks.push_back(buffer ? std::optional(sinks[*buffer]) : std::nullopt);
    program.names = file.output_names();
    forms = match_inputs(file, request, program, findings);
    return program;
  }

  graph::Writes finish(Program& program, const NetworkRequest& request) {
    if (request.own_loss) read_own_loss(program, request.is_measured);
    graph::remove_idle_dropout(program.graph);
    graph::Writes writes = graph::find_writes(program.graph);
    for (int slot = 0; slot < std::ssize(program.described); ++slot) {
      if (program.described[slot].is_frozen && writes.changed[slot])
        program.scratch_slots.push_back(slot);
    }
    graph::use_own_operators(program.graph, writes.needs_layout);
    graph::fuse_nodes(program.graph, writes);
    program.graph.plan_memory();
    return writes;
  }

  /// Gives the graph an output `loss_count`, if it has none and its loss shows what that is, and
  /// others for what the loss compares.
  void read_own_loss(Program& program, bool is_measured) {
    const std::vector<int> slots = program.result_slots();
    program.names.resize(slots.size());
    const auto slot_of = [&](const char* name, int fallback) {
      const size_t place = std::ranges::find(program.names, name) - program.names.begin();
      return place < slots.size() ? slots[place] : fallback;
    };
    const auto add_output = [&](const char* name, int slot) {
      program.graph.body.outputs.push_back({.slot = slot});
      program.sinks.emplace_back();
      program.names.emplace_back(name);
    };
    const int loss = slot_of("loss", slots.empty() ? -1 : slots[0]);
    if (loss < 0) return;
    if (const auto compared = is_measured
                                  ? graph::add_compared(program.graph, loss, slot_of("logits", -1))
                                  : std::nullopt) {
      add_output(kComparedScores, compared->first);
      add_output(kComparedLabels, compared->second);
    }
    if (std::ranges::count(program.names, "loss_count") > 0) return;
    std::set<int> parameters;
    for (int slot = 0; slot < std::ssize(program.described); ++slot) {
      if (program.described[slot].is_parameter) parameters.insert(slot);
    }
    const auto count = graph::add_loss_count(program.graph, loss, parameters, uneven_);
    if (count) add_output("loss_count", *count);
    if (count && &program == &training_)
      findings_.notes.emplace_back("the loss is a mean over the targets that it counts");
  }

  void assign_roles(const ExportedFile& file, const graph::Writes& writes) {
    std::set<const void*> changed;
    for (size_t slot = 0; slot < file.inputs().size(); ++slot) {
      if (writes.changed[slot] && !training_.described[slot].is_frozen &&
          training_.inputs[slot].isTensor())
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
    Trial repeated;
    const std::string& other = request.config.eval_file;
    if (const auto second =
            other.empty() ? file.evaluation() : std::make_unique<ExportedFile>(other)) {
      evaluation_ = program_of(*second, request, forms, repeated, /*is_second=*/true);
      const auto alike = [](const InputForm& a, const InputForm& b) {
        return a.type == b.type && a.shape == b.shape;
      };
      if (!std::ranges::equal(forms, inputs_, alike))
        throw InputError("--eval-model takes other inputs than --model");
    } else {
      evaluation_ = program_of(file, request, forms, repeated);
      naming_file(file, [&] { switch_alone(request); });
    }
    finish(evaluation_, request);
  }

  /// Makes the training graph serve for evaluation.
  void switch_alone(const NetworkRequest& request) {
    graph::check_flags_tell(evaluation_.graph);
    graph::switch_to_evaluation(evaluation_.graph);
    std::set<int> results;
    for (const int slot : evaluation_.result_slots()) {
      if (slot >= 0) results.insert(slot);
    }
    if (const graph::Node* node = graph::check_evaluation(evaluation_.graph, evaluation_.described,
                                                          results, request.own_loss)) {
      findings_.notes.push_back(fmt::format(
          "validation draws the same noise in every epoch, in {}. If only training should draw it, "
          "give --eval-model",
          node->text()));
    }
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
