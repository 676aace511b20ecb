#include <fmt/format.h>

#include <cmath>
#include "data/source.hpp"

namespace stint {

StoredSample Source::open(int64_t row) const {
  return stored_sample(schema_, std::make_shared<WholeSample>(*this, row));
}

std::string Source::name_of(int64_t row) const { return fmt::format("row {}", row); }

WholeSample::WholeSample(const Source& source, int64_t row) {
  for (const Field& field : source.schema().fields) fields.emplace_back(field.spec.bytes());
  source.read(row, std::vector<std::span<std::byte>>(fields.begin(), fields.end()));
}

StoredSample stored_sample(const Schema& schema, const std::shared_ptr<const WholeSample>& sample) {
  return {schema.input().shape, parts_of(schema.input().shape, sample->fields.front(), sample),
          parts_of(schema.target().shape, sample->fields.back(), sample)};
}

std::string why_not_a_class(double label, int64_t limit) {
  return label == std::floor(label)
             ? fmt::format("classes go from 0 to {}", limit - 1)
             : "a class is a whole number. For real-valued targets use --loss mse";
}

std::string Schema::inputs_text() const {
  std::string text;
  for (const Field& field : inputs()) text += (text.empty() ? "" : " and ") + field.spec.text();
  return text;
}

int64_t sample_bytes(std::span<const Field> fields, int64_t widest) {
  int64_t bytes = 0;
  for (const Field& field : fields)
    bytes += element_count(field.spec.shape) * std::min(widest, size_of(field.spec.dtype));
  return bytes;
}

}  // namespace stint
