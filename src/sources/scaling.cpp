#include "sources/scaling.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "sources/transform/pipeline.hpp"

namespace stint {
namespace {

/// Numbers that reach this are taken to span the range of a byte.
constexpr int64_t kBright = 64;

/// How one field of the training data is read.
struct Scale {
  std::string name;
  float white = 0;
  float divisor = 1;
  /// Its largest value, as far as that was looked for. -1 if it is not known.
  int64_t largest = -1;
  bool is_integer = false;

  bool is_flags() const { return largest == 0 || largest == 1; }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scale, name, white, divisor, largest, is_integer)

/// At most 256 KiB from the middle of a sample.
Box middle_of(const TensorSpec& spec) {
  Box box = Box::whole(spec.shape);
  while (element_count(box.size) * static_cast<int64_t>(size_of(spec.dtype)) > (256 << 10)) {
    const auto longest = std::ranges::max_element(box.size);
    box.start[longest - box.size.begin()] += *longest / 4;
    *longest /= 2;
  }
  return box;
}

/// Rounded up.
int64_t largest_of(const StoredField& field, bool reads_all) {
  const Box box = reads_all ? Box::whole(field.spec.shape) : middle_of(field.spec);
  std::vector<std::byte> bytes(element_count(box.size) * size_of(field.spec.dtype));
  field.read(box, bytes);
  double largest = 0;
  const auto scan = [&]<typename T>(T /*type*/) {
    for (const T value :
         std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)))
      largest = std::max(largest, std::abs(static_cast<double>(value)));
  };
  const DType dtype = field.spec.dtype;
  if (dtype == DType::kFloat32 || dtype == DType::kUInt8) {
    dtype == DType::kFloat32 ? scan(float{}) : scan(uint8_t{});
  } else {
    dtype == DType::kInt32 ? scan(int32_t{}) : scan(int64_t{});
  }
  return static_cast<int64_t>(std::ceil(std::min(largest, 1e15) - 1e-3));
}

/// Two neighbouring axes are long enough for a picture. Key points and boxes have none.
bool has_grid(const Shape& shape) {
  return std::ranges::adjacent_find(shape, [](int64_t a, int64_t b) {
           return a >= 4 && b >= 4 && std::max(a, b) > 4;
         }) != shape.end();
}

class ScaleChooser {
 public:
  ScaleChooser(const Communicator& ranks, const DataRequest& request, const Poll& poll)
      : ranks_(ranks), request_(request), poll_(poll) {}

  /// Collective. The largest value, or `enough` if one reaches that. It reads all of a field of
  /// bytes if it must, and of any other a few rows from all over.
  int64_t largest_in(const ScaledSide& side, size_t field, int64_t enough) const {
    const Field& own = side.schema.fields[field];
    if (field == 0 && side.schema.has_images && own.white > 1) return enough;
    const int64_t count =
        own.white > 1
            ? side.rows
            : std::min(side.rows, std::clamp<int64_t>((64 << 20) / own.spec.bytes(), 1, 32));
    Range left = deal(count, ranks_.size(), ranks_.rank());
    int64_t largest = 0;
    while (largest < enough && ranks_.any(!left.empty())) {
      ranks_.agree([&] {
        for (const Stopwatch round; !left.empty() && largest < enough && round.seconds() < 0.1;
             ++left.begin) {
          poll_();
          try {
            largest = std::max(
                largest,
                largest_of(side.source.open(deal(side.rows, count, left.begin).begin)[field],
                           own.white > 1));
          } catch (const BadSample&) {
            continue;  // The run counts it when its turn comes.
          }
        }
      });
      largest = -ranks_.min(-largest);
    }
    return std::min(largest, enough);
  }

  bool is_for_other_data() const { return request_.validates_all; }

  /// Whether the target is compared with outputs that could be a picture.
  bool may_be_picture(const Schema& schema) const {
    const bool takes_floats =
        request_.kind == TargetKind::kReal || request_.kind == TargetKind::kForModel;
    const Shape& shape = schema.target().shape;
    return takes_floats && (request_.has_unit_targets || has_grid(shape) ||
                            (element_count(shape) > 1 && shape == schema.input().shape));
  }

  Scale guess_input(const ScaledSide& side, size_t field) const {
    const Field& own = side.schema.fields[field];
    // Only a target needs to know how bright a picture is.
    const bool is_compared = own.white <= 1 || (field == 0 && side.schema.fields.back().white > 1 &&
                                                may_be_picture(side.schema));
    // A vector of small numbers holds counts or categories.
    const int64_t least = side.schema.has_images || own.spec.shape.size() > 1 ? 2 : 16;
    const int64_t largest = largest_in(side, field, is_compared ? kBright : least);
    return {own.name, own.white, own.white > 1 && largest >= least ? own.white : 1, largest,
            own.is_integer};
  }

  Scale guess_target(const ScaledSide& side, const Scale& input) const {
    const Field& own = side.schema.fields.back();
    Scale scale{own.name, own.white};
    if (!may_be_picture(side.schema)) return scale;
    const bool is_mask = request_.has_unit_targets && own.white > 1;
    const int64_t enough = is_mask ? static_cast<int64_t>(own.white) : kBright;
    scale.largest = largest_in(side, side.schema.fields.size() - 1, enough);
    // Small numbers beside a bright picture are counts or depths.
    const std::optional<double> factor = scale_of(side.transforms);
    const bool is_input_scaled = factor ? std::abs((*factor * own.white) - 1) < 0.01
                                        : input.divisor > 1 && input.white == own.white;
    const bool is_input_unit = !factor && input.white <= 1 && input.is_flags() &&
                               own.spec.shape == side.schema.input().shape;
    const bool is_like_input =
        own.white > 1 && (is_input_scaled || (is_input_unit && scale.largest == kBright)) &&
        (scale.largest == kBright || (scale.largest > 1 && input.largest < kBright));
    if (is_mask ? scale.largest == enough : is_like_input) scale.divisor = own.white;
    return scale;
  }

  /// Collective. The divisor that brings a field of other data to the scale of the training data.
  float fit(const Scale& run, const ScaledSide& side, size_t field) const {
    const Field& own = side.schema.fields[field];
    const bool has_bytes = own.white > 1;
    const bool run_has_pictures = run.divisor > 1;
    // Integers and bright floats were trained on as they are, and so are bytes that are numbers.
    const bool run_has_numbers = !run_has_pictures && !run.is_flags() &&
                                 (run.white > 1 || run.is_integer || run.largest >= kBright);
    if (!has_bytes && !run_has_pictures && field == 0 && has_grid(own.spec.shape))
      check_range(run, side);
    if (run_has_numbers || (!has_bytes && !run_has_pictures)) return 1;
    const int64_t largest = largest_in(side, field, has_bytes ? 2 : 256);
    if (has_bytes && run_has_pictures) {
      if (largest != 1) return own.white;
    } else if (largest <= 1) {
      return 1;
    } else if (has_bytes) {
      if (run.white <= 1 && !run.is_integer && run.is_flags()) return own.white;
    } else if (run.white == 255 && largest <= 255 && (largest >= kBright || own.is_integer)) {
      return 255;
    }
    refuse(run, side, field, largest);
  }

  /// Collective. For a first input that is taken as it is stored, like the training data's: of two
  /// sets of pictures, one must not end at 1 and the other at 255.
  void check_range(const Scale& run, const ScaledSide& side) const {
    const bool is_bright = run.largest >= kBright || (run.white > 1 && run.largest > 1);
    if (!is_bright && run.largest != 1) return;
    const int64_t largest = largest_in(side, 0, side.schema.fields[0].white > 1 ? kBright : 256);
    if (is_bright ? largest == 1 : largest >= kBright && largest <= 255)
      refuse(run, side, 0, largest);
  }

  [[noreturn]] static void refuse(const Scale& run, const ScaledSide& side, size_t field,
                                  int64_t largest) {
    const Field& own = side.schema.fields[field];
    const auto stored = [](float white, bool is_integer) {
      return white > 1 ? "bytes" : (is_integer ? "integers" : "floats");
    };
    throw AgreedError(
        fmt::format(
            "the training data's '{}' is {} that are {}, but the {} data's '{}' is {} {}, so they "
            "may be on other scales. Store both alike{}",
            run.name, stored(run.white, run.is_integer),
            run.is_flags() ? "0 to 1"
                           : (run.divisor > 1 ? fmt::format("pictures up to {}", run.divisor)
                                              : "not divided by 255"),
            side.name, own.name, stored(own.white, own.is_integer),
            largest <= 1 ? "up to 1" : fmt::format("that reach {} or more", largest),
            field == 0 ? ", or give its factor at the start of --val-transforms, as in scale:1 or "
                         "scale:0.003921569"
                       : ""),
        ExitCode::kBadInput);
  }

 private:
  const Communicator& ranks_;
  const DataRequest& request_;
  const Poll& poll_;
};

/// A release divided all inputs of bytes, and no target.
std::vector<Scale> scales_of_release(const Json& earlier, const Schema& schema) {
  const std::string rows = earlier.value("/training/rows"_json_pointer, "");
  std::vector<Scale> scales;
  for (size_t at = 0; at != std::string::npos && scales.size() < schema.inputs().size();
       at = rows.find(" and ", at + 1)) {
    const std::string_view type = std::string_view(rows).substr(at == 0 ? 0 : at + 5);
    const bool is_bytes = type.starts_with("uint8") || type.starts_with("images");
    scales.push_back({schema.fields[scales.size()].name, is_bytes ? 255.0F : 0,
                      is_bytes ? 255.0F : 1, is_bytes ? 255 : -1, type.starts_with("int")});
  }
  scales.push_back({schema.fields.back().name, schema.fields.back().white});
  return scales;
}

/// A list with no `scale` divides pictures, so a `scale` on one side must do the same. Other data
/// may be given a factor of its own.
void check_lists_scale_alike(const TransformList& training, const Scale& run,
                             const ScaledSide& side, bool is_given) {
  const std::optional<double> first = scale_of(training);
  const std::optional<double> second = scale_of(side.transforms);
  if (first.has_value() == second.has_value() || is_given || run.white != 255 ||
      side.schema.fields.front().white != 255)
    return;
  if (std::abs((first.value_or(second.value_or(0)) * run.divisor) - 1) < 0.01) return;
  throw AgreedError(
      "only one of --transforms and --val-transforms has a `scale`, and the other divides bytes by "
      "255: give both one",
      ExitCode::kBadInput);
}

/// Guesses those of `run` that are not kept from an earlier launch, and gives them to the side.
void decide_scales(const ScaleChooser& chooser, ScaledSide& side, bool from_release,
                   std::vector<Scale>& run, std::vector<std::string>& upgrades) {
  for (size_t i = 0; i < run.size(); ++i) {
    Field& own = side.schema.fields[i];
    const bool is_target = i + 1 == run.size();
    const bool is_kept = run[i].name == own.name && (run[i].white > 1) == (own.white > 1);
    // A target was not looked at if the loss was another.
    if (!is_kept || from_release || run[i].largest < 0) {
      Scale fresh =
          is_target ? chooser.guess_target(side, run.front()) : chooser.guess_input(side, i);
      if (is_kept && from_release && (fresh.divisor > 1) != (run[i].divisor > 1)) {
        upgrades.push_back(fmt::format("it keeps dividing '{}' by {}, where a new run would by {}",
                                       own.name, run[i].divisor, fresh.divisor));
        std::tie(fresh.divisor, fresh.largest) =
            std::pair(run[i].divisor, std::max<int64_t>(fresh.largest, 1));
      }
      run[i] = std::move(fresh);
    }
    if (run[i].divisor > 1 && (!is_target || chooser.may_be_picture(side.schema)))
      own.divisor = own.white;
  }
}

/// With `is_checked`, a field that is stored like the training data's is not looked at.
void follow_scales(const ScaleChooser& chooser, const std::vector<Scale>& run,
                   const TransformList& training, bool is_checked, ScaledSide& side) {
  check_lists_scale_alike(training, run.front(), side,
                          /*is_given=*/chooser.is_for_other_data() && scale_of(side.transforms));
  for (size_t i = 0; i < run.size() && side.schema.fields.size() == run.size(); ++i) {
    Field& own = side.schema.fields[i];
    if (i + 1 == run.size() && !chooser.may_be_picture(side.schema)) continue;
    const bool is_alike = (own.white > 1) == (run[i].white > 1);
    if (i == 0 && (scale_of(side.transforms) || scale_of(training))) {
      own.divisor = std::max(own.white, 1.0F);
      if (!is_checked && scale_of(side.transforms) == scale_of(training))
        chooser.check_range(run[i], side);
    } else if (is_checked && is_alike) {
      own.divisor = run[i].divisor > 1 ? own.white : 1;
    } else {
      own.divisor = chooser.fit(run[i], side, i);
    }
  }
}

}  // namespace

Scales choose_scales(const Communicator& ranks, std::span<ScaledSide> sides,
                     const DataRequest& request, const Json& earlier, const Poll& poll) {
  for (ScaledSide& side : sides) {
    for (Field& field : side.schema.fields) field.divisor = 1;
  }
  if (request.config.raw_values == true) return {};
  const ScaleChooser chooser(ranks, request, poll);
  const Schema& first = sides.front().schema;
  const bool from_release = is_from_release(earlier);
  const nlohmann::json kept = earlier.value("/guesses/scales"_json_pointer, Json::array());
  std::vector<Scale> run =
      from_release ? scales_of_release(earlier, first) : kept.get<std::vector<Scale>>();
  const bool is_other_data = request.validates_all && run.size() == first.fields.size();
  run.resize(first.fields.size());
  Scales result;
  if (!is_other_data) decide_scales(chooser, sides.front(), from_release, run, result.upgrades);
  for (ScaledSide& side : sides.subspan(is_other_data ? 0 : 1)) {
    const bool is_checked =
        !is_other_data && (side.is_known || &side.source == &sides.front().source);
    follow_scales(chooser, run, parse_transforms(request.config.transforms), is_checked, side);
  }
  for (size_t i = 0; i < run.size(); ++i) {
    const Field& own = first.fields[i];
    const bool is_set = i == 0 ? !scale_of(sides.front().transforms)
                               : i + 1 < run.size() || chooser.may_be_picture(first);
    if (!is_set || (own.white <= 1 && own.divisor == 1)) continue;
    result.notes.push_back(
        own.divisor > 1
            ? fmt::format(
                  "'{}' holds pictures, which are divided by {} unless the model takes integers",
                  own.name, own.divisor)
            : fmt::format("'{}' holds {}, which are not scaled", own.name,
                          run[i].is_flags() ? "flags of 0 and 1" : "numbers"));
  }
  result.kept = nlohmann::json(run);
  return result;
}

}  // namespace stint
