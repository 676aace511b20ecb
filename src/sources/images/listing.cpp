#include "sources/images/listing.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_set>

#include "base/json.hpp"
#include "base/text.hpp"
#include "sources/images/image.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kChecksumDigits = 32;

/// The count of entries, and `unpacked_bytes`.
using Head = std::array<int64_t, 2>;

/// Takes a file's path, and the same with all links resolved.
using VisitFile = std::function<void(const Path&, const Path& real)>;

/// For the standard library's calls, which know an entry's type without asking for it.
template <typename Work>
auto with_listing_retries(const Work& work) {
  return with_retries([&] {
    try {
      return work();
    } catch (const std::filesystem::filesystem_error& error) {
      if (is_passing(error.code().value())) throw PassingError(error.what());
      throw InputError(error.what());
    }
  });
}

void visit_files_below(const Path& folder, std::vector<Path>& ancestors, const VisitFile& visit) {
  const Path real = real_path(folder);
  if (std::ranges::count(ancestors, real) > 0)
    throw InputError(folder.string() + " links to a folder that holds it");
  ancestors.push_back(real);
  const auto entries = with_listing_retries([&] {
    std::vector<std::tuple<std::string, bool, bool>> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (!is_hidden(name)) found.emplace_back(name, entry.is_directory(), entry.is_symlink());
    }
    return found;
  });
  for (const auto& [name, is_directory, is_link] : entries) {
    if (is_directory) {
      visit_files_below(folder / name, ancestors, visit);
    } else {
      visit(folder / name, is_link ? real_path(folder / name) : real / name);
    }
  }
  ancestors.pop_back();
}

void visit_files(const std::vector<Path>& paths, const VisitFile& visit) {
  for (const Path& path : paths) {
    std::vector<Path> ancestors;
    is_folder(path) ? visit_files_below(path, ancestors, visit) : visit(path, real_path(path));
  }
}

/// `sidecars` has the paths of the files that may be labels.
std::string label_beside(const Path& image, const std::unordered_set<std::string>& sidecars) {
  if (sidecars.empty()) return "";
  for (const char* extension : {".cls", ".json"}) {
    for (const Path& file : {Path(image) += extension, Path(image).replace_extension(extension)}) {
      if (!sidecars.contains(file.native()) || open_input(file)->size() > kMostLabelBytes) continue;
      return label_in(extension, posix_file_system().read_text(file, kMostLabelBytes));
    }
  }
  return "";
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
  // Not in the order of insertion, which takes quadratic time for many keys.
  const auto object =
      nlohmann::json::parse(with_quoted_specials(json), nullptr, /*allow_exceptions=*/false);
  if (!object.contains("label")) return "";
  const nlohmann::json& label = object["label"];
  if (label.is_boolean()) return label.get<bool>() ? "1" : "0";
  if (label.is_number()) return label.dump();
  return label.is_string() && label != "NaN" ? std::string(trim(label.get<std::string>())) : "";
}

std::string label_in(std::string_view extension, std::string_view text) {
  return extension.ends_with("json") ? label_in_json(text)
                                     : std::string(trim(without_byte_order_mark(text)));
}

Listing list_image_files(const Path& root, const FolderRequest& request,
                         const std::function<void()>& poll) {
  std::unordered_set<std::string> others;
  visit_files(request.left_out, [&](const Path& /*path*/, const Path& real) {
    poll();
    others.insert(real.native());
  });
  std::vector<std::string> names;
  std::vector<std::string> shared;
  std::unordered_set<std::string> sidecars;
  const size_t root_length = (root / "").native().size();
  visit_files(request.paths, [&](const Path& path, const Path& real) {
    poll();
    if (has_image_extension(path.native())) {
      (others.contains(real.native()) ? shared : names)
          .push_back(path.native().substr(root_length));
    } else if (request.reads_labels &&
               (path.extension() == ".cls" || path.extension() == ".json")) {
      sidecars.insert(path.native());
    }
  });
  Listing listing;
  listing.overlap = std::ssize(shared);
  listing.overlaps_whole = names.empty();
  if (names.empty()) names = std::move(shared);
  std::ranges::sort(names, natural_less);
  names.erase(std::ranges::unique(names).begin(), names.end());
  for (const std::string& name : names) {
    poll();
    listing.add({}, name, label_beside(root / name, sidecars));
  }
  return listing;
}

}  // namespace stint
