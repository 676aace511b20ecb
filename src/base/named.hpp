#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "stint/base/error.hpp"

namespace stint {

/// Things that flags choose by name.
template <typename T>
class Named {
 public:
  void add(const std::string& name, T thing) {
    const bool plain = !name.empty() && name.find_first_not_of(
                                            "abcdefghijklmnopqrstuvwxyz0123456789-_") == name.npos;
    if (plain && things_.emplace(name, std::move(thing)).second) return;
    throw InputError(
        fmt::format("cannot register '{}': {}", name,
                    plain ? "the name is taken" : "a name has only a-z, 0-9, - and _"));
  }

  /// Null if there is none.
  const T* find(const std::string& name) const {
    const auto found = things_.find(name);
    return found != things_.end() ? &found->second : nullptr;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> list;
    list.reserve(things_.size());
    for (const auto& [name, thing] : things_) list.push_back(name);
    return list;
  }

 private:
  std::map<std::string, T> things_;
};

}  // namespace stint
