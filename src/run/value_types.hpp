#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "io/file_system.hpp"

/// The kinds of value that options take. Each checks what it reads, and prints what it can read.
namespace stint::values {

template <typename T>
struct Type {
  std::string placeholder;
  std::function<T(const Json& value, const Path& base)> read;
  std::function<Json(const T&)> print = [](const T& value) { return Json(value); };
};

Type<int64_t> integer(int64_t least, int64_t most = int64_t{1} << 53U);
Type<double> any_number();
Type<double> non_negative();
Type<double> positive();
/// At least 0, and below 1.
Type<double> fraction();
Type<std::array<double, 2>> fraction_pair();
/// Numbers of 0 or more, of which one is above 0.
Type<std::vector<double>> weights();
Type<bool> on_or_off();
Type<double> duration(double least_seconds = 0.001);
Type<std::optional<double>> duration_or_auto();
Type<int64_t> size();
Type<std::string> name();
Type<std::vector<std::string>> names();
/// A list, or text that spaces part.
Type<std::vector<std::string>> words();
Type<std::string> choice(const std::vector<std::string>& choices);
Type<std::string> path(const std::string& placeholder);
/// A registered name, or a model's file.
Type<std::string> model();
/// A path, `synthetic`, or a program's own source.
Type<std::string> data_path();
/// Text with commas, or a YAML list, in the form that `transforms_text` gives.
Type<std::string> transforms();
/// A map, or the path of a YAML file that holds one, as JSON text.
Type<std::string> map_or_file();

}  // namespace stint::values
