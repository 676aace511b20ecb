#include "backends/libtorch/engine/probes.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {
namespace {

using GradientNode = const torch::autograd::Node*;

/// The tensor whose gradient ends in this node, or null.
const void* leaf_of(GradientNode node) {
  const auto* leaf = dynamic_cast<const torch::autograd::AccumulateGrad*>(node);
  return leaf != nullptr ? leaf->variable.unsafeGetTensorImpl() : nullptr;
}

std::vector<GradientNode> inputs_of(GradientNode node) {
  std::vector<GradientNode> inputs;
  for (const torch::autograd::Edge& edge : node->next_edges()) {
    if (edge.function) inputs.push_back(edge.function.get());
  }
  return inputs;
}

/// Goes back from a tensor through autograd's graph, past each node for which `visit` returns true.
void walk_back(const at::Tensor& tensor, const std::function<bool(GradientNode)>& visit) {
  std::set<GradientNode> seen;
  std::vector<GradientNode> left{tensor.grad_fn().get()};
  while (!left.empty()) {
    const GradientNode node = left.back();
    left.pop_back();
    if (node == nullptr || !seen.insert(node).second || !visit(node)) continue;
    std::ranges::copy(inputs_of(node), std::back_inserter(left));
  }
}

/// Makes frozen parameters take part in autograd until the end of the scope.
class AllGradients {
 public:
  explicit AllGradients(const std::vector<NetworkTensor>& tensors) {
    for (const NetworkTensor& item : tensors) {
      if (item.role == NetworkTensor::Role::kParameter && !item.tensor.requires_grad())
        frozen_.push_back(item.tensor.requires_grad_(true));
    }
  }
  ~AllGradients() {
    for (const at::Tensor& tensor : frozen_) tensor.set_requires_grad(false);
  }
  AllGradients(const AllGradients&) = delete;
  AllGradients& operator=(const AllGradients&) = delete;

 private:
  at::AutoGradMode mode_{true};
  std::vector<at::Tensor> frozen_;
};

/// Whether the gradient lies only at this place of one axis that has `size` places.
bool is_confined(const at::Tensor& gradient, int64_t size, int64_t place) {
  const int64_t all = gradient.defined() ? gradient.count_nonzero().item<int64_t>() : 0;
  for (int64_t axis = 0; all > 0 && axis < gradient.dim(); ++axis) {
    if (gradient.size(axis) == size &&
        gradient.select(axis, place).count_nonzero().item<int64_t>() == all)
      return true;
  }
  return false;
}

}  // namespace

std::vector<std::string> unread_parameters(const at::Tensor& loss,
                                           const std::vector<NetworkTensor>& tensors) {
  std::set<const void*> read;
  walk_back(loss, [&](GradientNode node) {
    read.insert(leaf_of(node));
    return true;
  });
  std::vector<std::string> names;
  for (const NetworkTensor& item : tensors) {
    if (item.tensor.requires_grad() && !read.contains(item.tensor.unsafeGetTensorImpl()))
      names.push_back(item.name);
  }
  return names;
}

std::vector<const NetworkTensor*> find_heads(const std::function<at::Tensor()>& compute,
                                             const std::vector<NetworkTensor>& tensors) {
  // Of tied names, the last is the head's.
  std::map<const void*, const NetworkTensor*> matrices;
  for (const NetworkTensor& item : tensors) {
    if (item.role == NetworkTensor::Role::kParameter && item.tensor.dim() > 1)
      matrices[item.tensor.unsafeGetTensorImpl()] = &item;
  }
  const AllGradients gradients(tensors);
  std::set<const NetworkTensor*> heads;
  walk_back(compute(), [&](GradientNode node) {
    // A weight may be transposed or cast on its way to the layer, so the nearest one counts.
    std::vector<GradientNode> chains = inputs_of(node);
    for (int depth = 0; depth < 3; ++depth) {
      std::vector<GradientNode> longer;
      for (const GradientNode end : chains) {
        if (const auto matrix = matrices.find(leaf_of(end)); matrix != matrices.end()) {
          heads.insert(matrix->second);
          return false;
        }
        if (end->num_outputs() == 1) std::ranges::copy(inputs_of(end), std::back_inserter(longer));
      }
      chains = std::move(longer);
    }
    return true;
  });
  return {heads.begin(), heads.end()};
}

std::string find_class_axis(const std::function<at::Tensor()>& compute,
                            const std::vector<NetworkTensor>& tensors) {
  const std::vector<const NetworkTensor*> heads = find_heads(compute, tensors);
  const AllGradients gradients(tensors);
  const auto has_own_rows = [&](int64_t axis) {
    const auto holds_at = [&](const NetworkTensor* head, bool at_end) {
      const at::Tensor output = compute();
      const int64_t place = at_end ? output.size(axis) - 1 : 0;
      const at::Tensor gradient = torch::autograd::grad(
          {output.select(axis, place).sum()}, {head->tensor}, {}, /*retain_graph=*/false,
          /*create_graph=*/false, /*allow_unused=*/true)[0];
      return is_confined(gradient, output.size(axis), place);
    };
    return std::ranges::any_of(heads, [&](const NetworkTensor* head) {
      return holds_at(head, false) && holds_at(head, true);
    });
  };
  const bool first = has_own_rows(1);
  if (first == has_own_rows(-1)) return "";
  return first ? "first" : "last";
}

std::vector<at::Tensor> with_one_more_sample(std::vector<at::Tensor> arguments) {
  for (at::Tensor& values : arguments) values = at::cat({values, values.narrow(0, 0, 1)});
  return arguments;
}

std::set<std::string> find_vectors(const RunModel& run, const std::vector<at::Tensor>& arguments) {
  const Outputs outputs = run(arguments);
  Outputs longer;
  std::set<std::string> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value] = outputs[i];
    if (name.empty() || !value.defined() || value.dim() != 1) continue;
    // The export may not allow a larger batch.
    if (longer.empty()) failure_of([&] { longer = run(with_one_more_sample(arguments)); });
    if (i < longer.size() ? longer[i].second.sizes() == value.sizes()
                          : value.size(0) % arguments[0].size(0) != 0)
      names.insert(name);
  }
  return names;
}

std::set<size_t> outputs_that_use_targets(const RunModel& run, std::vector<at::Tensor> arguments) {
  const Outputs blank = run(arguments);
  const at::Tensor zeros = arguments.back();
  std::vector<at::Tensor> others{zeros + 1};
  // Whether a guess is right changes only if one of the targets is that guess.
  for (const auto& [name, value] : blank) {
    for (int64_t axis = 1; value.defined() && axis < value.dim(); ++axis) {
      if (value.is_floating_point() && value.argmax(axis).sizes() == zeros.sizes())
        others.push_back(value.argmax(axis).to(zeros.scalar_type()));
    }
  }
  std::set<size_t> places;
  for (const at::Tensor& targets : others) {
    arguments.back() = targets;
    Outputs changed;
    if (failure_of([&] { changed = run(arguments); }) && &targets != others.data()) continue;
    for (size_t i = 0; i < blank.size(); ++i) {
      if (blank[i].second.defined() &&
          (i >= changed.size() || digest_of(blank[i].second) != digest_of(changed[i].second)))
        places.insert(i);
    }
  }
  return places;
}

}  // namespace stint
