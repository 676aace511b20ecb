#include "sources/tokens/token_source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {

/// Apart from the source, since copies of the schema name places by it.
struct TokenSource::Index {
  std::vector<TokenShard> shards;
  int64_t window;

  /// The row's file, and its first token there.
  std::pair<const TokenShard&, int64_t> find(int64_t row) const {
    const int64_t rows = shards.back().rows.end;
    const TokenShard& shard = *std::ranges::upper_bound(
        shards, row % rows, {}, [](const TokenShard& own) { return own.rows.end; });
    const int64_t first = (((row % rows) - shard.rows.begin) * window) + (row / rows);
    return {shard, std::min(first, shard.layout.tokens - window - 1)};
  }

  std::string place_of(int64_t row, int64_t place) const {
    const auto [shard, first] = find(row);
    const TokenLayout& layout = shard.layout;
    const int64_t offset = first + place;
    return fmt::format("in {}, the token at offset {} ({})", shard.path.string(), offset,
                       layout.width > 0
                           ? fmt::format("byte {}", layout.start + (offset * layout.width))
                           : fmt::format("of '{}'", layout.type));
  }
};

TokenSource::TokenSource(std::vector<TokenShard> shards, const DataRequest& request)
    : Source(shards.back().rows.end, {}),
      index_(std::make_shared<Index>(std::move(shards), request.config.window.value_or(1))),
      vocabulary_(request.config.num_classes.value_or(kMostClasses)) {
  const TensorSpec tokens{DType::kInt64, {index_->window}};
  schema_.fields = {
      {"inputs", tokens},
      {"targets", request.kind == TargetKind::kNone ? TensorSpec{DType::kUInt8, {}} : tokens}};
  schema_.place_of_token = [index = index_](int64_t row, int64_t place) {
    return index->place_of(row, place);
  };
}

void TokenSource::read(int64_t row, FieldBuffers into) const {
  const auto [shard, first] = index_->find(row);
  std::vector<int64_t> tokens(index_->window + 1);
  const auto open = [&own = shard] { return std::make_shared<TokenFile>(own.path, own.layout); };
  const std::exception_ptr failure =
      failure_of([&, &own = shard, at = first] { files_.get(&own, open)->read(at, tokens); });
  // A change to the file would explain a failure.
  watch_.check(shard.path, shard.fingerprint);
  if (failure) std::rethrow_exception(failure);
  const auto bad = std::ranges::find_if(
      tokens, [&](int64_t token) { return token < 0 || token >= vocabulary_; });
  if (bad != tokens.end())
    throw InputError(
        fmt::format("{} is {}, and {} allows 0 to {}. Check the tokenizer and --token-type",
                    index_->place_of(row, bad - tokens.begin()), *bad,
                    vocabulary_ == kMostClasses ? "Stint" : "--num-classes", vocabulary_ - 1));
  const Bytes bytes = std::as_bytes(std::span(tokens));
  std::ranges::copy(bytes.first(into[0].size()), into[0].begin());
  if (schema_.target() == schema_.input()) {
    std::ranges::copy(bytes.last(into[1].size()), into[1].begin());
  } else {
    std::ranges::fill(into[1], std::byte{0});
  }
}

}  // namespace stint
