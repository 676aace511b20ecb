#include "sources/transform/transform_list.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

using Kind = Transform::Kind;
using Numbers = std::vector<double>;

constexpr int64_t kLongestSide = int64_t{1} << 24U;
constexpr size_t kMostAxes = 32;

struct Form {
  std::string name;
  std::vector<std::string> parameters;
  /// For the parameters after the size. An empty one must be given.
  std::vector<Numbers> defaults;
  std::string usage;

  bool has_size() const { return !parameters.empty() && parameters.front() == "size"; }
};

/// In the order of `Kind`.
const std::vector<Form> kForms{
    {"resize", {"size"}, {}, "resize:HxW, or resize:N for the shorter side"},
    {"center-crop", {"size"}, {}, "center-crop:HxW"},
    {"random-crop", {"size", "padding"}, {{0}}, "random-crop:HxW[:PADDING]"},
    {"random-resized-crop",
     {"size", "scale", "ratio"},
     {{0.08, 1}, {3.0 / 4, 4.0 / 3}},
     "random-resized-crop:HxW[:MIN/MAX of the area[:MIN/MAX of width over height]]"},
    {"flip", {"p", "axis"}, {{0.5}, {-1}}, "flip[:PROBABILITY[:AXIS]]"},
    {"color-jitter",
     {"brightness", "contrast", "saturation", "hue"},
     {{0}, {0}, {0}, {0}},
     "color-jitter:BRIGHTNESS[:CONTRAST[:SATURATION[:HUE]]], with a hue of at most 0.5"},
    {"grayscale", {}, {}, "grayscale"},
    {"normalize",
     {"mean", "std"},
     {{}, {}},
     "normalize:MEAN:STD, with / between channels and STD above 0, or normalize:imagenet"},
    {"scale", {"factor"}, {{}}, "scale:FACTOR"},
};

Kind kind_named(std::string_view written) {
  std::string name = lower_case(trim(written));
  std::ranges::replace(name, '_', '-');
  for (const auto& [british, known] : {std::pair{"centre-crop", "center-crop"},
                                       {"colour-jitter", "color-jitter"},
                                       {"greyscale", "grayscale"},
                                       {"normalise", "normalize"}}) {
    if (name == british) name = known;
  }
  const auto form = std::ranges::find(kForms, name, &Form::name);
  if (form != kForms.end()) return static_cast<Kind>(form - kForms.begin());
  std::vector<std::string> names;
  names.reserve(kForms.size());
  for (const Form& other : kForms) names.push_back(other.name);
  throw InputError(fmt::format("has the unknown transform '{:.80}'. Did you mean '{}'?", written,
                               nearest_name(name.substr(0, 80), names)));
}

const Form& form_of(Kind kind) { return kForms[static_cast<size_t>(kind)]; }

/// Empty if any part is not a number.
Numbers parse_numbers(const std::string& text, char separator) {
  Numbers numbers;
  for (const std::string& part : split(lower_case(text), separator)) {
    const auto number = parse_real(trim(part));
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

bool is_whole(const Numbers& numbers, double least, double most) {
  return std::ranges::all_of(
      numbers, [&](double x) { return x == std::floor(x) && x >= least && x <= most; });
}

bool is_range(const Numbers& ends, double least, double most) {
  return ends.size() == 2 && least <= ends[0] && ends[0] <= ends[1] && ends[1] <= most;
}

bool has_valid_arguments(const Transform& transform) {
  constexpr double kLarge = 1e6;
  const std::vector<Numbers>& given = transform.arguments;
  if (std::ranges::any_of(given, &Numbers::empty)) return false;
  switch (transform.kind) {
    case Kind::kRandomCrop:
      return given[0].size() == 1 && is_whole(given[0], 0, kLongestSide);
    case Kind::kRandomResizedCrop:
      return transform.size.size() <= 2 && is_range(given[0], 1 / kLarge, kLarge) &&
             is_range(given[1], 1 / kLarge, kLarge);
    case Kind::kFlip:
      return given[0].size() == 1 && given[0][0] >= 0 && given[0][0] <= 1 && given[1].size() == 1 &&
             is_whole(given[1], -double{kMostAxes}, kMostAxes);
    case Kind::kColorJitter:
      return std::ranges::all_of(given, [&](const Numbers& amount) {
        const bool hue = &amount == &given.back();
        const double most = hue ? 0.5 : kLarge;
        return amount.size() == 1 ? is_range({0, amount[0]}, 0, most)
                                  : is_range(amount, hue ? -most : 0, most);
      });
    case Kind::kNormalize:
      return std::ranges::min(given[1]) > 0 &&
             (given[0].size() == given[1].size() || given[0].size() == 1 || given[1].size() == 1);
    case Kind::kScale:
      return given[0].size() == 1;
    default:
      return true;
  }
}

Transform parse_transform(const std::string& text) {
  std::vector<std::string> words = split(text, ':');
  Transform transform{kind_named(words.front())};
  const Form& form = form_of(transform.kind);
  words.erase(words.begin());
  if (transform.kind == Kind::kNormalize && words.size() == 1 &&
      lower_case(trim(words[0])) == "imagenet") {
    words = {"0.485/0.456/0.406", "0.229/0.224/0.225"};
  }
  bool valid = words.size() <= form.parameters.size() &&
               (transform.kind != Kind::kColorJitter || !words.empty());
  words.resize(form.parameters.size());
  if (form.has_size()) {
    const Numbers size = parse_numbers(words.front(), 'x');
    valid = valid && !size.empty() && size.size() <= kMostAxes && is_whole(size, 1, kLongestSide);
    if (valid) transform.size.assign(size.begin(), size.end());
    words.erase(words.begin());
  }
  for (size_t i = 0; i < words.size(); ++i) {
    transform.arguments.push_back(trim(words[i]).empty() ? form.defaults[i]
                                                         : parse_numbers(words[i], '/'));
  }
  if (valid && has_valid_arguments(transform)) return transform;
  throw InputError(fmt::format("has '{:.200}', which should read {}", text, form.usage));
}

}  // namespace

std::string Transform::text() const {
  const Form& form = form_of(kind);
  std::string text = form.name;
  if (form.has_size()) text += fmt::format(":{}", fmt::join(size, "x"));
  size_t shown = arguments.size();
  while (shown > (form.has_size() ? 0 : 1) && arguments[shown - 1] == form.defaults[shown - 1])
    --shown;
  for (size_t i = 0; i < shown; ++i) text += fmt::format(":{}", fmt::join(arguments[i], "/"));
  return text;
}

TransformList parse_transforms(std::string_view text) {
  if (lower_case(trim(text)) == "none") return {};
  std::vector<std::string> items;
  for (const std::string& piece : split(text, ',')) {
    const std::string_view word = trim(piece);
    if (word.empty()) continue;
    // People also write `color-jitter:0.2,0.2`.
    if (!items.empty() && std::isalpha(static_cast<unsigned char>(word.front())) == 0) {
      if (form_of(kind_named(split(items.back(), ':').front())).has_size())
        throw InputError(
            fmt::format("has '{:.80},{:.80}': write a size as HxW", items.back(), word));
      items.back().append(":").append(word);
    } else {
      items.emplace_back(word);
    }
  }
  TransformList list;
  for (const std::string& item : items) list.push_back(parse_transform(item));
  return list;
}

std::string transforms_text(const TransformList& list) {
  std::string text;
  for (const Transform& transform : list) text += (text.empty() ? "" : ",") + transform.text();
  return list.empty() ? "none" : text;
}

std::vector<std::string> parameters_of(std::string_view name) {
  return form_of(kind_named(name)).parameters;
}

TransformList without_randomness(const TransformList& list) {
  TransformList fixed;
  for (const Transform& transform : list) {
    if (transform.kind == Kind::kRandomResizedCrop) {
      // ImageNet's convention: 224 of 256.
      const Shape size{transform.size.front(), transform.size.back()};
      fixed.push_back({Kind::kResize, {std::ranges::max(size) * 8 / 7}});
      fixed.push_back({Kind::kCenterCrop, size});
    } else if (transform.kind == Kind::kRandomCrop) {
      fixed.push_back({Kind::kCenterCrop, transform.size});
    } else if (transform.kind != Kind::kFlip && transform.kind != Kind::kColorJitter) {
      fixed.push_back(transform);
    }
  }
  return fixed;
}

}  // namespace stint
