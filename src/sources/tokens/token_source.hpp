#pragma once

#include <memory>
#include <vector>

#include "data/source.hpp"
#include "sources/common/file_watch.hpp"
#include "sources/common/open_files.hpp"
#include "sources/tokens/token_file.hpp"

namespace stint {

struct TokenShard {
  Path path;
  TokenLayout layout;
  uint64_t fingerprint;
  /// Its windows, among those of all files. None reaches into the next file.
  Range rows;
};

/// Windows of tokens, each with the tokens that follow by one as its targets. It reads a window
/// when it is asked for, and keeps none. See `Dataset::moves_windows` for its further rows.
class TokenSource final : public Source {
 public:
  /// It refuses a token that is negative, or not below any `--num-classes`.
  TokenSource(std::vector<TokenShard> shards, const DataRequest& request);

  void read(int64_t row, FieldBuffers into) const override;

 private:
  struct Index;

  std::shared_ptr<const Index> index_;
  int64_t vocabulary_;
  mutable OpenFiles<TokenFile> files_{64};
  mutable FileWatch watch_;
};

}  // namespace stint
