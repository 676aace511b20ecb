#include "sources/images/listing.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/json.hpp"
#include "base/text.hpp"
#include "sources/images/image.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kChecksumDigits = 32;

/// The count of entries, and `unpacked_bytes`.
using Head = std::array<int64_t, 2>;

void add_images_below(const Path& folder, std::vector<Path>& ancestors,
                      const std::function<void(const Path&)>& add) {
  const Path real = std::filesystem::canonical(folder);
  if (std::ranges::count(ancestors, real) > 0)
    throw InputError(folder.string() + " links to a folder that holds it");
  ancestors.push_back(real);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (is_hidden(name)) continue;
    if (entry.is_directory()) {
      add_images_below(entry.path(), ancestors, add);
    } else if (has_image_extension(name)) {
      add(entry.path());
    } else if (name.ends_with(".cls")) {
      throw InputError(
          entry.path().string() +
          " is a WebDataset label, which is read only from a TAR: give the TAR itself");
    }
  }
  ancestors.pop_back();
}

}  // namespace

void Listing::add(const ImagePlace& place, std::string_view name, std::string_view label) {
  entries_.push_back({place, texts_.size()});
  for (const std::string_view text : {name, label})
    texts_.append(text.substr(0, text.find('\0'))).push_back('\0');
}

std::string Listing::encode() const {
  const Head head{size(), unpacked_bytes};
  std::string body(reinterpret_cast<const char*>(head.data()), sizeof head);
  body.append(reinterpret_cast<const char*>(entries_.data()), entries_.size() * sizeof(Entry));
  body += texts_;
  return checksum_of(bytes_of(body)) + body;
}

Listing Listing::decode(std::string_view text) {
  const auto check = [](bool holds) {
    if (!holds) throw Error("a listing of images is damaged");
  };
  Head head{};
  check(text.size() >= kChecksumDigits + sizeof head &&
        text.starts_with(checksum_of(bytes_of(text.substr(kChecksumDigits)))));
  std::memcpy(head.data(), &text[kChecksumDigits], sizeof head);
  text.remove_prefix(kChecksumDigits + sizeof head);
  check(static_cast<size_t>(head[0]) <= text.size() / sizeof(Entry));
  Listing listing;
  listing.unpacked_bytes = head[1];
  listing.entries_.resize(head[0]);
  const auto entries = std::as_writable_bytes(std::span(listing.entries_));
  std::ranges::copy(bytes_of(text).first(entries.size()), entries.begin());
  listing.texts_ = text.substr(entries.size());
  for (const Entry& entry : listing.entries_) {
    check(listing.texts_.find('\0', entry.text_at) != std::string::npos);
  }
  return listing;
}

bool is_hidden(std::string_view path) {
  return std::ranges::any_of(split(path, '/'), [](const std::string& part) {
    return part == "__MACOSX" || (part.starts_with('.') && part != "." && part != "..");
  });
}

std::string label_in_json(std::string_view json) {
  Json object;
  if (failure_of([&] { object = parse_json(json); }) || !object.contains("label")) return "";
  const Json& label = object["label"];
  if (label.is_boolean()) return label.get<bool>() ? "1" : "0";
  if (label.is_string()) return std::string(trim(label.get<std::string>()));
  return label.is_number() ? json_text(label) : "";
}

Listing list_image_files(const Path& root, const std::vector<Path>& paths,
                         const std::function<void()>& poll) {
  std::vector<std::string> names;
  const size_t root_length = (root / "").native().size();
  const auto add = [&](const Path& path) {
    poll();
    names.push_back(path.native().substr(root_length));
  };
  try {
    for (const Path& path : paths) {
      std::vector<Path> ancestors;
      std::filesystem::is_directory(path) ? add_images_below(path, ancestors, add) : add(path);
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(error.what());
  }
  std::ranges::sort(names, natural_less);
  names.erase(std::ranges::unique(names).begin(), names.end());
  Listing listing;
  for (const std::string& name : names) listing.add({}, name, "");
  return listing;
}

}  // namespace stint
