#include "sources/common/format.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <regex>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "sources/tokens/token_source.hpp"

namespace stint {
namespace {

/// About what llm.c validates on.
constexpr int64_t kMostTokensHeldOut = 10'000'000;

/// nanoGPT and llm.c keep both sides in one folder, under names that begin alike.
void check_one_side(const SideRequest& request, const std::vector<std::string>& names) {
  const std::regex side("(^|[^a-z])((train|training)|val|valid|validation|test)($|[^a-z ])",
                        std::regex::icase);
  std::map<std::string, std::array<const std::string*, 2>> by_start;
  for (const std::string& name : names) {
    std::smatch word;
    if (!std::regex_search(name, word, side)) continue;
    std::string start = name.substr(0, word.position(2));
    std::erase_if(start, [](char letter) { return letter >= '0' && letter <= '9'; });
    const std::string*& first = by_start[start][word[3].matched ? 0 : 1];
    if (first == nullptr) first = &name;
  }
  const auto both = std::ranges::find_if(
      by_start, [](const auto& own) { return own.second[0] && own.second[1]; });
  if (both == by_start.end()) return;
  const auto [training, other] = both->second;
  throw InputError(fmt::format(
      "{} has both {} and {}. Give each side its own files, as in --data-path '{}' --val-path '{}'",
      request.path, *training, *other, (Path(request.path) / "*train*").string(),
      (Path(request.path) / "*val*").string()));
}

/// Collective. For each file, its fingerprint and its layout. Each rank looks at its share, and
/// does not read again the header of a file that the last launch knew.
Json describe_files(const Communicator& ranks, const SideRequest& request,
                    const std::vector<std::string>& names) {
  const DataConfig& config = request.run.config;
  const Json asked{config.token_type, request.input};
  std::map<std::string, Json> known;
  if (request.earlier.is_object() && request.earlier.value("asked", Json()) == asked) {
    for (const Json& shard : request.earlier.at("shards"))
      known[shard.at("digest")] = shard.at("layout");
  }
  std::string own;
  ranks.agree_patiently([&] {
    if (ranks.is_root()) check_one_side(request, names);
    const Range share = deal(std::ssize(names), ranks.size(), ranks.rank());
    for (int64_t i = share.begin; i < share.end; ++i, note_progress()) {
      request.poll();
      const Path& path = request.files.paths[i];
      const std::string digest = fmt::format("{:016x}", fingerprint_of(path));
      const Json layout = known.contains(digest)
                              ? known[digest]
                              : find_token_layout(path, config.token_type, request.input).to_json();
      own += "," + json_text({{"name", names[i]},
                              {"digest", digest},
                              {"fingerprint", digest},
                              {"layout", layout}});
    }
  });
  return {{"asked", asked}, {"shards", parse_json("[" + ranks.join(own).substr(1) + "]")}};
}

std::string note_on_tokens(const std::vector<TokenShard>& shards, int64_t window) {
  int64_t tokens = 0;
  std::set<std::string> kinds;
  for (const TokenShard& shard : shards) {
    tokens += shard.layout.tokens;
    kinds.insert(shard.layout.format + " " + shard.layout.type);
  }
  const int64_t used = shards.back().rows.end * window;
  if (used == 0 || (shards.size() > 1 && 2 * used < tokens))
    throw InputError(fmt::format(
        "a window of {} takes {} tokens of one file, and {} {}, so {}: lower --window, or join "
        "the files",
        window, window + 1,
        shards.size() == 1 ? shards.front().path.string() + " has" : "the files have on average",
        tokens / std::ssize(shards), used == 0 ? "there is none" : "most would be left out"));
  return fmt::format("{} in {} ({}), cut into {} of {}", counted(tokens, "token"),
                     counted(std::ssize(shards), "file"), short_list({kinds.begin(), kinds.end()}),
                     counted(used / window, "window"), window);
}

DataSide index_tokens(const World& world, const SideRequest& request) {
  const int64_t window = request.run.config.window.value_or(1);
  DataSide side{
      .schema = {},
      .identity = describe_files(world.all(), request, relative_names(request.files.paths)),
      .most_held_out = divide_up(kMostTokensHeldOut, window)};
  world.all().agree_patiently([&] {
    std::vector<TokenShard> shards;
    for (const Json& file : side.identity["shards"]) {
      const TokenLayout layout = TokenLayout::from_json(file["layout"]);
      const int64_t first = shards.empty() ? 0 : shards.back().rows.end;
      shards.push_back({request.files.paths[shards.size()],
                        layout,
                        std::stoull(file["digest"].get<std::string>(), nullptr, 16),
                        {first, first + (std::max<int64_t>(0, layout.tokens - 1) / window)}});
    }
    side.notes.push_back(note_on_tokens(shards, window));
    side.rows = request.rows_to_use(shards.back().rows.end);
    for (size_t i = 0; i < shards.size(); ++i) {
      const Range rows = intersect(shards[i].rows, {0, side.rows});
      side.identity["shards"][i]["rows"] = rows.empty() ? 0 : rows.size();
      if (rows.empty()) continue;
      side.blocks.add(rows);
      side.file_starts.insert(rows.begin);
    }
    side.source = std::make_shared<TokenSource>(std::move(shards), request.run);
    side.schema = side.source->schema();
    // Only reading all of it would tell. The model's vocabulary is checked batch by batch instead.
    if (request.run.kind == TargetKind::kClass)
      side.schema.classes = request.run.config.num_classes.value_or(1);
  });
  side.identity["rows"] = side.schema.inputs_text();
  return side;
}

}  // namespace

std::vector<Format> tokens_formats() {
  return {{.name = "a file of tokens",
           .extensions = {".bin", ".npy", ".h5", ".hdf5", ".txt"},
           .index = index_tokens,
           .is_chosen = [](const DataConfig& config) { return config.window.has_value(); }}};
}

}  // namespace stint
