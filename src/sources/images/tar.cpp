#include "sources/images/tar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "sources/images/image.hpp"
#include "sources/images/tar_reader.hpp"

namespace stint {
namespace {

/// An image or a label.
struct Member {
  TarMember stored;
  /// The name up to the first dot of its last part, and the rest in lower case.
  std::string key;
  std::string extension;
  bool is_image = false;
  std::string label;

  std::string stem() const {
    return stored.name.substr(0, extension.empty() ? std::string::npos : stored.name.rfind('.'));
  }

  bool has(const std::string& ending) const {
    return extension.ends_with((ending.starts_with('.') ? "" : ".") + lower_case(ending));
  }
};

std::string read_label(TarReader& tar, const Member& member) {
  if (member.stored.size > kMostLabelBytes) return "";
  std::string text(member.stored.size, '\0');
  tar.read(std::as_writable_bytes(std::span(text)));
  return label_in(member.extension, text);
}

std::vector<Member> read_members(TarReader& tar, const MemberNames& names,
                                 const std::function<void()>& poll) {
  std::vector<Member> members;
  std::unordered_map<std::string, size_t> by_name;
  while (const auto stored = tar.next()) {
    poll();
    if (is_hidden(stored->name)) continue;
    const size_t dot =
        std::min(stored->name.size(), stored->name.find('.', stored->name.rfind('/') + 1));
    Member member{*stored, stored->name.substr(0, dot), lower_case(stored->name.substr(dot)), false,
                  ""};
    member.is_image =
        names.image.empty() ? has_image_extension(stored->name) : member.has(names.image);
    const bool is_label =
        !names.has_pairs &&
        (names.label.empty() ? member.has("cls") || member.has("json") : member.has(names.label));
    // A link with no extension may be a class's folder.
    if (!member.is_image && !is_label && (stored->is_plain || !member.extension.empty())) continue;
    const auto original = by_name.find(stored->same_as);
    if (!stored->is_plain || (!stored->same_as.empty() && original == by_name.end())) {
      tar.fail(fmt::format(
          "has {} as a link or a sparse file: make it with `tar --dereference --hard-dereference`",
          stored->name));
    }
    if (!stored->same_as.empty()) {
      member.stored.offset = members[original->second].stored.offset;
      member.stored.size = members[original->second].stored.size;
      member.label = members[original->second].label;
    } else if (!member.is_image) {
      member.label = read_label(tar, member);
    }
    by_name[stored->name] = members.size();
    members.push_back(std::move(member));
  }
  return members;
}

/// Finds the label of each image. TARs that were joined may use a name several times, and then the
/// second image of that name gets the second label.
class LabelFinder {
 public:
  LabelFinder(const TarReader& tar, const std::vector<Member>& members) : tar_(tar) {
    for (const Member& member : members) {
      if (!member.is_image && member.label.empty()) continue;
      for (const std::string& key : std::set{member.stem(), member.key}) {
        Sample& sample = samples_[key];
        if (member.is_image) {
          sample.images.insert(member.stored.name);
        } else {
          (member.has("json") ? sample.json : sample.plain).push_back(&member);
        }
      }
    }
  }

  /// Call it for the images in order. A `.cls` wins over a `.json`. Empty if it has no label.
  std::string label_of(const Member& image) {
    const size_t earlier = seen_[image.stored.name]++;
    for (const std::string& key : {image.stored.name, image.stem(), image.key}) {
      const auto found = samples_.find(key);
      if (found == samples_.end()) continue;
      const Sample& sample = found->second;
      const std::vector<const Member*>& labels = sample.plain.empty() ? sample.json : sample.plain;
      if (labels.empty()) continue;
      // Those of other images, such as `a.1.cls` and `a.2.cls` for `a.3.png`.
      if (key == image.key && key != image.stem() &&
          !samples_[labels.front()->stem()].images.empty() && labels.front()->stem() != key)
        break;
      if (sample.images.size() > 1) {
        tar_.fail(fmt::format(
            "has {} images in the sample '{}': name one's extension with --input, and any target "
            "picture's with --target",
            sample.images.size(), key));
      }
      used_.insert(sample.plain.begin(), sample.plain.end());
      used_.insert(sample.json.begin(), sample.json.end());
      return earlier < labels.size() ? labels[earlier]->label : "";
    }
    return "";
  }

  /// A JSON file with no image may describe the whole set, unless others are labels.
  void check_all_used(const std::vector<Member>& members) const {
    for (const Member& member : members) {
      if (member.is_image || member.label.empty() || used_.contains(&member) ||
          (used_.empty() && member.has("json")))
        continue;
      tar_.fail(fmt::format("has the label {}, and no image of that name", member.stored.name));
    }
  }

 private:
  struct Sample {
    std::set<std::string> images;
    std::vector<const Member*> plain;
    std::vector<const Member*> json;
  };

  const TarReader& tar_;
  std::unordered_map<std::string, Sample> samples_;
  std::unordered_map<std::string, size_t> seen_;
  std::unordered_set<const Member*> used_;
};

}  // namespace

Listing list_tar(const Path& path, const MemberNames& names, const std::function<void()>& poll) {
  TarReader tar(path);
  const std::vector<Member> members = read_members(tar, names, poll);
  std::optional<LabelFinder> labels;
  if (!std::ranges::all_of(members, &std::string::empty, &Member::label))
    labels.emplace(tar, members);
  Listing listing;
  for (const Member& member : members) {
    if (!member.is_image) continue;
    listing.add({member.stored.offset, member.stored.size}, member.stored.name,
                labels ? labels->label_of(member) : "");
    if (tar.is_compressed())
      listing.unpacked_bytes =
          std::max(listing.unpacked_bytes, member.stored.offset + member.stored.size);
  }
  if (labels) labels->check_all_used(members);
  return listing;
}

bool has_tar_signature(std::string_view start) {
  constexpr size_t kOffset = 257;
  return start.find("ustar", kOffset) == kOffset;
}

bool is_compressed_tar(const Path& path) {
  const auto decompressor = Decompressor::open(path);
  const Bytes start = decompressor ? decompressor->next().value_or(Bytes()) : Bytes();
  return has_tar_signature({reinterpret_cast<const char*>(start.data()), start.size()});
}

void unpack_tar(const Path& path, std::span<std::byte> into, const std::function<void()>& poll) {
  TarReader tar(path);
  int64_t end = 0;
  while (end < std::ssize(into)) {
    poll();
    const auto member = tar.next();
    if (!member) tar.fail("changed while it was being read");
    if (!member->is_plain) continue;
    end = member->offset + member->size;
    if (end > std::ssize(into)) tar.fail("changed while it was being read");
    tar.read(into.subspan(member->offset, member->size));
  }
}

}  // namespace stint
