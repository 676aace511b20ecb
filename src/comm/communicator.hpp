#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stint/base/error.hpp"

namespace stint {

/// An error that every rank throws at the same point, so one rank prints it and all leave in order.
class AgreedError : public Error {
 public:
  using Error::Error;
};

/// A group of ranks, and the small messages that keep them in step. Every method but `rank` and
/// `size` is collective, and is for the main thread only.
class Communicator {
 public:
  struct Handle;

  explicit Communicator(std::shared_ptr<const Handle> handle);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  const Handle& handle() const { return *handle_; }

  void barrier() const;
  /// Returns `root`'s text.
  std::string broadcast(std::string text, int root = 0) const;
  /// Rank 0 gets every rank's text in order; the others get none.
  std::vector<std::string> gather(const std::string& text) const;
  /// Every rank gets all the texts, end to end.
  std::string join(const std::string& text) const;
  /// Like `gather`, for texts of any size: rank 0 holds one at a time. `take` must not throw.
  void collect(std::string_view text,
               const std::function<void(int rank, std::string_view)>& take) const;
  /// Bitwise OR, in place. A word that only one rank sets arrives exactly as it was.
  void merge_bits(std::span<uint64_t> words) const;
  bool any(bool flag) const;
  int64_t min(int64_t value) const;

  /// Runs `work`, which must not communicate, on every rank. If it throws on any, all throw the
  /// lowest such rank's error as an AgreedError.
  void agree(const std::function<void()>& work) const;
  /// Like `agree`, for work that may take one rank much longer than another. It runs on a thread
  /// that the watchdog judges by its own progress, while the main threads poll each other.
  void agree_patiently(const std::function<void()>& work) const;
  /// Runs `work` on rank 0 alone, and throws its error on every rank.
  void on_root(const std::function<void()>& work) const;
  /// Like `on_root`, and every rank gets the result.
  std::string from_root(const std::function<std::string()>& work) const;
  /// Like `agree`, for an error that was caught earlier, or null.
  void agree_on(const std::exception_ptr& failure) const;

 private:
  std::shared_ptr<const Handle> handle_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace stint
