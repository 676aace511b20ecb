#include "sources/hdf5/decoded_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "device/vectorised.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// netCDF leaves about 9.97e36 where it has written no float, also if no attribute says so.
constexpr double kUnset = 9.9e36;

bool are_ordinary(std::span<const float> values) {
  return vectorised([values] {
    uint32_t bad = 0;
    for (const float value : values) bad |= std::abs(value) < static_cast<float>(kUnset) ? 0 : 1;
    return bad == 0;
  });
}

}  // namespace

DecodedArray::DecodedArray(const Path& file, const std::string& name, SampleAxis axis,
                           const ValueRule& rule)
    : file_(file), rule_(rule), array_(file, name, axis), info_(array_.info()) {
  Packing& packing = info_.packing;
  if (rule.is_raw) packing = {};
  if (rule.keeps_packing)
    packing = {.missing = info_.dtype == DType::kUInt8 ? std::vector<double>() : packing.missing};
  const bool fills_fraction =
      rule.fill && !rule.missing_target && *rule.fill != std::floor(*rule.fill);
  if (packing.changes_numbers() ||
      (!packing.missing.empty() && (info_.dtype == DType::kUInt8 || fills_fraction)))
    info_.dtype = DType::kFloat32;
  const bool has_gaps = rule.fill && !info_.is_text && array_.first_gap();
  if (has_gaps) array_.mark_gaps();
  needs_doubles_ = has_gaps || packing.changes_numbers() ||
                   (!packing.missing.empty() && info_.stored_type.starts_with("float64"));
}

bool DecodedArray::may_lack_values() const {
  return rule_.missing_target &&
         (!info_.packing.missing.empty() || (rule_.fill && info_.dtype == DType::kFloat32));
}

std::string DecodedArray::place_of(int64_t row) const {
  return fmt::format("{}: row {} of dataset '{}'", file_.string(), row, info_.name);
}

bool DecodedArray::is_missing(double stored) const {
  const std::vector<double>& missing = info_.packing.missing;
  if (std::ranges::count(missing, stored) > 0) return true;
  const bool is_unset = !(std::abs(stored) < kUnset) && !std::isinf(stored);
  return is_unset && (rule_.fill || !missing.empty());
}

double DecodedArray::decode(double stored, int64_t row) const {
  const Packing& packing = info_.packing;
  if (std::bit_cast<uint64_t>(stored) == kGapBits && rule_.fill) return *rule_.fill;
  if (is_missing(stored)) {
    if (rule_.missing_target) return NAN;
    if (rule_.fill) return *rule_.fill;
    throw InputError(
        fmt::format("{} has a missing value, stored as {}. Give --fill X to read such inputs as X",
                    place_of(row), stored));
  }
  if (!(std::abs(stored) < kUnset) && !rule_.is_raw) {
    throw InputError(fmt::format(
        "{} has the value {:.3g}. {}--raw-values hands it to the model as it is", place_of(row),
        stored,
        std::isinf(stored)
            ? ""
            : "With --fill X, such an input is X and such a target is left out of the loss. "));
  }
  const double number = stored < 0 ? stored + packing.wrap : stored;
  if (!packing.is_single || !packing.changes_numbers())
    return (number * packing.scale) + packing.offset;
  return (static_cast<float>(number) * static_cast<float>(packing.scale)) +
         static_cast<float>(packing.offset);
}

void DecodedArray::decode_into(Range rows, std::span<const double> stored, DType as,
                               std::span<std::byte> into) const {
  const auto each = [&]<typename T>(T /*type*/) {
    const std::span values(reinterpret_cast<T*>(into.data()), into.size() / sizeof(T));
    if (values.empty()) return;
    const int64_t per_row = std::ssize(values) / rows.size();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double number = stored.empty() ? static_cast<double>(values[i]) : stored[i];
      // An integer may be too large for a double.
      if (stored.empty() && std::is_integral_v<T> && !is_missing(number)) continue;
      double value = decode(number, rows.begin + (i / per_row));
      if (std::is_integral_v<T> && std::isnan(value))
        value = static_cast<double>(rule_.missing_target.value_or(0));
      values[i] =
          std::is_integral_v<T> ? static_cast<T>(std::llrint(value)) : static_cast<T>(value);
      if (std::is_integral_v<T> && static_cast<double>(values[i]) != value)
        throw InputError(fmt::format("{} is of integers that cannot hold {}",
                                     place_of(rows.begin + (i / per_row)), value));
    }
  };
  if (stored.empty() && info_.packing.missing.empty() &&
      (as != DType::kFloat32 ||
       are_ordinary({reinterpret_cast<const float*>(into.data()), into.size() / sizeof(float)})))
    return;
  if (as == DType::kFloat32) return each(float{});
  if (as == DType::kUInt8) return each(uint8_t{});
  as == DType::kInt32 ? each(int32_t{}) : each(int64_t{});
}

void DecodedArray::read(Range rows, DType as, std::span<std::byte> into) const {
  if (!needs_doubles_) array_.read(rows, as, into);
  const std::vector<double> stored =
      needs_doubles_ ? array_.read_doubles(rows) : std::vector<double>();
  if (needs_doubles_ && stored.size() * size_of(as) != into.size())
    throw InputError(file_.string() + " changed while it was being read");
  decode_into(rows, stored, as, into);
}

void DecodedArray::read_part(int64_t row, const Box& part, DType as,
                             std::span<std::byte> into) const {
  if (!needs_doubles_) array_.read_part(row, part, as, into);
  decode_into({row, row + 1},
              needs_doubles_ ? array_.read_doubles(row, part) : std::vector<double>(), as, into);
}

std::vector<double> DecodedArray::read_doubles(Range rows) const {
  std::vector<double> values = array_.read_doubles(rows);
  const int64_t per_row = element_count(info_.row_shape());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = decode(values[i], rows.begin + (i / per_row));
  return values;
}

}  // namespace stint
