#include "data/source.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "stint/base/error.hpp"

namespace stint {

StoredSample Source::open(int64_t row) const {
  const auto whole = std::make_shared<WholeSample>(*this, row);
  StoredSample sample;
  for (size_t i = 0; i < whole->fields.size(); ++i) {
    const TensorSpec& spec = schema_.fields[i].spec;
    sample.push_back({spec, parts_of(spec.shape, whole->fields[i], whole)});
  }
  return sample;
}

std::string Source::name_of(int64_t row) const { return fmt::format("row {}", row); }

WholeSample::WholeSample(const Source& source, int64_t row) {
  for (const Field& field : source.schema().fields) fields.emplace_back(field.spec.bytes());
  source.read(row, std::vector<std::span<std::byte>>(fields.begin(), fields.end()));
}

std::string Schema::inputs_text() const {
  std::string text;
  for (const Field& field : inputs()) text += (text.empty() ? "" : " and ") + field.spec.text();
  return text;
}

int64_t Dataset::row(int64_t index) const {
  __extension__ using Product = __int128;
  if (size() < whole_size()) index = static_cast<int64_t>(Product{index} * whole_size() / size());
  return blocks ? blocks->row(index) : subset.row(index);
}

int64_t Dataset::row(int64_t index, int64_t epoch) const {
  const int64_t own = row(index);
  // The next window may be held out.
  if (!moves_windows || epoch == 0 || index + 1 == size() || row(index + 1) != own + 1) return own;
  // Multiples of the golden ratio spread the offsets evenly over any number of epochs.
  const double share = std::fmod(static_cast<double>(epoch) * std::numbers::phi, 1);
  const auto window = static_cast<double>(source->schema().window());
  return own + (static_cast<int64_t>(share * window) * source->size());
}

void check_vocabulary(const Schema& schema, int64_t row, FieldBuffers fields, int64_t vocabulary) {
  const int64_t window = schema.window();
  if (vocabulary == 0 || window == 0) return;
  const auto token_at = [&](int64_t place) {
    const auto* tokens = reinterpret_cast<const int64_t*>(fields[place < window ? 0 : 1].data());
    return tokens[std::min(place, window - 1)];
  };
  const int64_t places = window + (schema.target() == schema.input() ? 1 : 0);
  for (int64_t place = 0; place < places; ++place) {
    if (token_at(place) < vocabulary) continue;
    throw InputError(fmt::format(
        "{} is {}, and the model's vocabulary is 0 to {}. Check the tokenizer and --token-type",
        schema.place_of_token(row, place), token_at(place), vocabulary - 1));
  }
}

int64_t sample_bytes(std::span<const Field> fields, int64_t widest) {
  int64_t bytes = 0;
  for (const Field& field : fields)
    bytes += element_count(field.spec.shape) * std::min(widest, size_of(field.spec.dtype));
  return bytes;
}

}  // namespace stint
