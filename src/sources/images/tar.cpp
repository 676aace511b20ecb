#include "sources/images/tar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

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

  bool has(const std::string& ending) const {
    return extension.ends_with((ending.starts_with('.') ? "" : ".") + lower_case(ending));
  }
};

std::string read_label(TarReader& tar, const Member& member) {
  constexpr int64_t kMostLabelBytes = 16 << 20;
  if (member.stored.size > kMostLabelBytes) return "";
  std::string text(member.stored.size, '\0');
  tar.read(std::as_writable_bytes(std::span(text)));
  return member.extension.ends_with("json") ? label_in_json(text) : std::string(trim(text));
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
        names.label.empty() ? member.has("cls") || member.has("json") : member.has(names.label);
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

std::vector<std::span<const Member>> group_by_key(std::span<const Member> members) {
  std::vector<std::span<const Member>> samples;
  while (!members.empty()) {
    size_t count = 1;
    while (count < members.size() && members[count].key == members.front().key) ++count;
    samples.push_back(members.first(count));
    members = members.subspan(count);
  }
  return samples;
}

/// A `.cls` wins over a `.json`.
std::string label_of(std::span<const Member> sample) {
  std::string label;
  for (const Member& member : sample) {
    if (!member.is_image && (label.empty() || member.has("cls"))) label = member.label;
  }
  return label;
}

}  // namespace

Listing list_tar(const Path& path, const MemberNames& names, const std::function<void()>& poll) {
  TarReader tar(path);
  const bool compressed = tar.is_compressed();
  const std::vector<Member> members = read_members(tar, names, poll);
  const auto samples = group_by_key(members);
  const bool labelled = std::ranges::any_of(samples, [](std::span<const Member> sample) {
    return !label_of(sample).empty() &&
           (std::ranges::any_of(sample, &Member::is_image) || !sample[0].has("json"));
  });
  Listing listing;
  for (const auto sample : samples) {
    const auto images = std::ranges::count_if(sample, &Member::is_image);
    const std::string label = labelled ? label_of(sample) : "";
    if (labelled && images > 1) {
      tar.fail(fmt::format("has {} images in the sample '{}': name one's extension with --input",
                           images, sample[0].key));
    }
    if (images == 0 && !label.empty()) {
      tar.fail(
          fmt::format("has {} with no image next to it. If the members are out of order, make "
                      "the TAR with `tar --sort=name`",
                      sample[0].stored.name));
    }
    for (const Member& member : sample) {
      if (!member.is_image) continue;
      listing.add({member.stored.offset, member.stored.size}, member.stored.name, label);
      if (compressed) {
        listing.unpacked_bytes =
            std::max(listing.unpacked_bytes, member.stored.offset + member.stored.size);
      }
    }
  }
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
