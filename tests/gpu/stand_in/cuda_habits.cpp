// Gives libtorch's kernels for the CPU those habits of its CUDA ones that Stint must allow
// for.

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace {

using torch::jit::Stack;
using Check = void (*)(const c10::FunctionSchema&, const Stack&);

const c10::IValue& argument(const c10::FunctionSchema& schema, const Stack& stack,
                            const char* name) {
  return stack[stack.size() - schema.arguments().size() +
               schema.argumentIndexWithName(name).value_or(0)];
}

void adds_in_any_order(const c10::FunctionSchema& schema, const Stack& stack) {
  if (schema.name() == "aten::nll_loss2d_forward" && argument(schema, stack, "reduction") == 0)
    return;
  at::Context::alertNotDeterministic(schema.name().substr(std::strlen("aten::")) + "_cuda");
}

void obeys_its_flags(const c10::FunctionSchema& schema, const Stack& stack) {
  const at::Context& context = at::globalContext();
  TORCH_CHECK(argument(schema, stack, "benchmark") == context.benchmarkCuDNN() &&
                  argument(schema, stack, "deterministic") == context.deterministicCuDNN() &&
                  argument(schema, stack, "allow_tf32") == context.allowTF32CuDNN(),
              "cuDNN would not follow the run's settings");
}

void is_slow_across_rows(const c10::FunctionSchema& schema, const Stack& stack) {
  const at::Tensor& scores = argument(schema, stack, "self").toTensor();
  const int64_t axis = argument(schema, stack, "dim").toInt();
  TORCH_CHECK(axis == -1 || axis == scores.dim() - 1 || scores.size(axis) < 100,
              "a vocabulary would take the slow spatial softmax");
}

template <Check Habit>
void check_and_run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  Habit(op.schema(), *stack);
  op.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect),
      stack);
}

template <Check Habit>
void give_habit(torch::Library& library, std::initializer_list<const char*> names) {
  for (const char* name : names)
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&check_and_run<Habit>>());
}

/// The result lies as (batch, position, head, width), however the query does.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout, bool causal,
                     std::optional<double> scale, bool grouped) {
  return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale,
                                                  grouped)
      .transpose(1, 2)
      .contiguous()
      .transpose(1, 2);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> lstm(const at::Tensor& input, at::TensorList state,
                                                    at::TensorList weights, bool biases,
                                                    int64_t layers, double dropout, bool train,
                                                    bool both_ways, bool batch_first) {
  TORCH_WARN("The weights are not in one piece of memory: call flatten_parameters().");
  return at::native::lstm(input, state, weights, biases, layers, dropout, train, both_ways,
                          batch_first);
}

/// cuDNN gets this case. No CPU has its kernel, so a strict run that reaches it fails.
at::Tensor sample_grid(const at::Tensor& input, const at::Tensor& grid, int64_t interpolation,
                       int64_t padding, bool corners) {
  if (input.dim() == 4 && interpolation == 0 && padding == 0 && corners &&
      at::globalContext().deterministicAlgorithms())
    return at::cudnn_grid_sampler(input, grid);
  return at::native::grid_sampler(input, grid, interpolation, padding, corners);
}

}  // namespace

// This key comes after autograd's, just ahead of the kernel.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  give_habit<adds_in_any_order>(library, {"upsample_linear1d_backward",
                                          "upsample_bilinear2d_backward",
                                          "upsample_bicubic2d_backward",
                                          "upsample_trilinear3d_backward",
                                          "_upsample_bilinear2d_aa_backward",
                                          "_upsample_bicubic2d_aa_backward",
                                          "_adaptive_avg_pool2d_backward",
                                          "_adaptive_avg_pool3d_backward",
                                          "avg_pool3d_backward",
                                          "adaptive_max_pool2d_backward",
                                          "adaptive_max_pool3d_backward",
                                          "max_pool3d_with_indices_backward",
                                          "fractional_max_pool2d_backward",
                                          "fractional_max_pool3d_backward",
                                          "replication_pad1d_backward",
                                          "replication_pad2d_backward",
                                          "replication_pad3d_backward",
                                          "reflection_pad1d_backward",
                                          "reflection_pad2d_backward",
                                          "reflection_pad3d_backward",
                                          "grid_sampler_2d_backward",
                                          "grid_sampler_3d_backward",
                                          "_ctc_loss_backward",
                                          "nll_loss2d_forward"});
  give_habit<obeys_its_flags>(library, {"_convolution"});
  give_habit<is_slow_across_rows>(library, {"_log_softmax"});
}

TORCH_LIBRARY_IMPL(aten, AutogradCPU, library) {
  library.impl("scaled_dot_product_attention", attention);
  library.impl("lstm.input", lstm);
  library.impl("grid_sampler", sample_grid);
}
