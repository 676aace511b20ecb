#include "run/path_expansion.hpp"

#include <fmt/format.h>
#include <pwd.h>

#include <regex>

#include "base/environment.hpp"
#include "stint/base/error.hpp"

namespace stint {

std::string expand_home(const std::string& text) {
  if (!text.starts_with('~')) return text;
  const size_t slash = std::min(text.find('/'), text.size());
  if (slash == 1) {
    if (const auto home = environment("HOME")) return *home + text.substr(slash);
    throw InputError("begins with ~, and HOME is not set");
  }
  const passwd* user = ::getpwnam(text.substr(1, slash - 1).c_str());
  return user != nullptr ? user->pw_dir + text.substr(slash) : text;
}

std::string expand_path(const std::string& text, const Path& base) {
  static const std::regex variable(R"(\$(\$|[A-Za-z_]\w{0,200}|\{[^{}]{0,200}\}))");
  std::string path;
  size_t done = 0;
  for (auto match = std::sregex_iterator(text.begin(), text.end(), variable);
       match != std::sregex_iterator(); ++match) {
    std::string name = match->str(1);
    if (name.starts_with('{')) name = name.substr(1, name.size() - 2);
    const std::optional<std::string> value = name == "$" ? name : environment(name.c_str());
    if (!value)
      throw InputError(fmt::format("has ${}, which is not set. For a plain $, write $$", name));
    path += text.substr(done, match->position() - done) + *value;
    done = match->position() + match->length();
  }
  path += text.substr(done);
  if (text.starts_with('~')) path = expand_home(path);
  if (std::error_code ignored; path != text && text.find("$$") == std::string::npos &&
                               std::filesystem::exists(base / text, ignored)) {
    throw InputError(fmt::format(
        "means {}, but there is also {}. Move that there, or name it with `$$` or `./~`", path,
        (base / text).string()));
  }
  return path;
}

}  // namespace stint
