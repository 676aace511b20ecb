#include "stint/data/source.hpp"

#include <fmt/format.h>

#include <cmath>

namespace stint {

std::string why_not_a_class(double label, int64_t limit) {
  return label == std::floor(label)
             ? fmt::format("classes go from 0 to {}", limit - 1)
             : "a class is a whole number. For real-valued targets use --loss mse";
}

std::vector<TensorSpec> SourceInfo::inputs() const {
  std::vector<TensorSpec> all = more_inputs;
  all.insert(all.begin(), input);
  return all;
}

int64_t SourceInfo::input_bytes() const {
  int64_t bytes = input.bytes();
  for (const TensorSpec& more : more_inputs) bytes += more.bytes();
  return bytes;
}

std::string SourceInfo::inputs_text() const {
  std::string text = input.text();
  for (const TensorSpec& more : more_inputs) text += " and " + more.text();
  return text;
}

void Source::draw(int64_t row, uint64_t /*key*/, std::span<std::byte> input,
                  std::span<std::byte> target) const {
  read(row, input, target);
}

StoredSample Source::open(int64_t row) const {
  const SourceInfo& rows = info();
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(rows.input_bytes() + rows.target.bytes());
  const auto input = std::span(*bytes).first(rows.input_bytes());
  const auto target = std::span(*bytes).subspan(input.size());
  read(row, input, target);
  return {rows.input.shape, parts_of(rows.input.shape, input, bytes),
          parts_of(rows.target.shape, target, bytes)};
}

std::string Source::name_of(int64_t row) const { return fmt::format("row {}", row); }

}  // namespace stint
