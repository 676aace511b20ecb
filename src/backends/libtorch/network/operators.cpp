#include "backends/libtorch/network/operators.hpp"

#include <ATen/Context.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "stint/base/error.hpp"

namespace stint {
namespace {

using c10::IValue;
using torch::jit::Stack;

int64_t as_integer(const IValue& value) { return value.isBool() ? value.toBool() : value.toInt(); }

double as_float(const IValue& value) {
  return value.isDouble() ? value.toDouble() : static_cast<double>(as_integer(value));
}

/// As in Python, the result is an integer unless an operand is a float.
template <typename Function>
Call on_numbers(Function function) {
  return [function](Stack& stack) {
    const bool any_float = stack.front().isDouble() || stack.back().isDouble();
    stack = {any_float ? IValue(function(as_float(stack.front()), as_float(stack.back())))
                       : IValue(function(as_integer(stack.front()), as_integer(stack.back())))};
  };
}

/// A function of one argument gets it twice.
template <typename Function>
Call on_floats(Function function) {
  return [function](Stack& stack) {
    stack = {function(as_float(stack.front()), as_float(stack.back()))};
  };
}

template <typename Function>
Call on_integers(Function function) {
  return [function](Stack& stack) {
    const int64_t result = function(as_integer(stack.front()), as_integer(stack.back()));
    stack = {stack.front().isBool() ? IValue(result != 0) : IValue(result)};
  };
}

template <typename T>
T floor_divide(T a, T b) {
  if (b == 0) throw Error("the model divides a size by zero");
  if constexpr (std::is_integral_v<T>) {
    return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
}

int64_t shift_of(int64_t bits) {
  if (bits < 0 || bits > 62) throw Error("the model shifts a size by " + std::to_string(bits));
  return bits;
}

Call rounding(double (*round)(double)) {
  return on_floats([round](double x, double) { return static_cast<int64_t>(round(x)); });
}

}  // namespace

std::string why_forbidden(const c10::FunctionSchema& schema) {
  for (const c10::Argument& argument : schema.arguments()) {
    const std::string& name = argument.name();
    if (name.ends_with("filename") || name.ends_with("path")) {
      if (argument.type()->annotation_str().find("str") != std::string::npos)
        return "touches files";
    }
  }
  const std::string space = schema.name().substr(0, schema.name().find(':'));
  return space.find("c10d") != std::string::npos || space == "symm_mem"
             ? "talks to other processes, which is Stint's job"
             : "";
}

std::optional<bool> setting_for(const std::string& argument) {
  const at::Context& context = at::globalContext();
  if (argument == "cudnn_enabled") return true;
  if (argument == "benchmark") return context.benchmarkCuDNN();
  if (argument == "deterministic") return context.deterministicCuDNN();
  if (argument == "allow_tf32") return context.allowTF32CuDNN();
  return std::nullopt;
}

bool is_training_flag(const std::string& argument) {
  return argument == "train" || argument == "training" || argument == "use_input_stats";
}

Call number_function(const std::string& target) {
  static const std::map<std::string, Call> functions{
      {"_operator.add", on_numbers(std::plus())},
      {"_operator.sub", on_numbers(std::minus())},
      {"_operator.mul", on_numbers(std::multiplies())},
      {"_operator.truediv", on_floats(std::divides())},
      {"_operator.floordiv", on_numbers([](auto a, auto b) { return floor_divide(a, b); })},
      {"_operator.mod", on_numbers([](auto a, auto b) { return a - (b * floor_divide(a, b)); })},
      {"_operator.pow",
       on_numbers([](auto a, auto b) { return static_cast<decltype(a)>(std::pow(a, b)); })},
      {"_operator.neg", on_numbers([](auto a, auto) { return -a; })},
      {"_operator.pos", on_numbers([](auto a, auto) { return a; })},
      {"_operator.eq", on_numbers(std::equal_to())},
      {"_operator.ne", on_numbers(std::not_equal_to())},
      {"_operator.lt", on_numbers(std::less())},
      {"_operator.le", on_numbers(std::less_equal())},
      {"_operator.gt", on_numbers(std::greater())},
      {"_operator.ge", on_numbers(std::greater_equal())},
      {"_operator.and_", on_integers(std::bit_and())},
      {"_operator.or_", on_integers(std::bit_or())},
      {"_operator.lshift", on_integers([](int64_t a, int64_t b) { return a << shift_of(b); })},
      {"_operator.rshift", on_integers([](int64_t a, int64_t b) { return a >> shift_of(b); })},
      {"math.trunc", rounding(std::trunc)},
      {"math.floor", rounding(std::floor)},
      {"math.ceil", rounding(std::ceil)},
      {"torch.sym_int", rounding(std::trunc)},
      {"torch.sym_float", on_floats([](double x, double) { return x; })},
      {"torch._sym_sqrt", on_floats([](double x, double) { return std::sqrt(x); })},
      {"torch.sym_not", on_floats([](double x, double) { return x == 0; })},
      {"torch.sym_max", on_numbers([](auto a, auto b) { return std::max(a, b); })},
      {"torch.sym_min", on_numbers([](auto a, auto b) { return std::min(a, b); })},
      {"torch.sym_ite", [](Stack& stack) { stack = {stack.at(stack.at(0).toBool() ? 1 : 2)}; }}};
  const auto found = functions.find(target);
  return found != functions.end() ? found->second : Call();
}

}  // namespace stint
