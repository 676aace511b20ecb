#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <functional>
#include <optional>
#include <string>

namespace stint {

/// Takes its arguments off the stack, and leaves its results.
using Call = std::function<void(torch::jit::Stack&)>;

/// Why a model may not use an operator, or empty if it may.
std::string why_forbidden(const c10::FunctionSchema& schema);

/// The run's own value for an argument in which a saved model holds a setting of cuDNN's, as it was
/// where the model was traced. Nothing for other arguments.
std::optional<bool> setting_for(const std::string& argument);

/// Whether an argument of this name tells an operator that the model is training.
bool is_training_flag(const std::string& argument);

/// One of Python's own functions on numbers, such as `_operator.mul`, by which graphs work out
/// sizes. Empty if there is none of that name.
Call number_function(const std::string& target);

}  // namespace stint
