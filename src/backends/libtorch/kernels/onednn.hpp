#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <initializer_list>
#include <map>
#include <vector>

#include "device/buffer.hpp"

namespace stint::cpu::onednn {

const dnnl::engine& engine();
/// Those of every primitive: its sums have one order, and its scratch memory is shared.
dnnl::primitive_attr attributes();

/// Memory that keeps nothing from one use to the next.
class Workspace {
 public:
  void* reserve(size_t bytes);

 private:
  Buffer<std::byte> buffer_;
};

/// A primitive that is ready to run on any memory of its shapes.
class Step {
 public:
  /// `roles` are the DNNL_ARG numbers of what `run` is given.
  Step(const dnnl::primitive_desc_base& description, std::initializer_list<int> roles);

  static Step reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  /// Addresses beyond the roles are passed over.
  void run(std::initializer_list<const void*> addresses) const;
  /// Zeroes the scratch memory that the next `run` gets.
  void clear_scratch() const;

 private:
  dnnl::primitive primitive_;
  size_t scratch_bytes_;
  /// One for each role, and then the scratch memory.
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

/// What `make()` returned when this call site first saw the key. It lives until the next call.
template <typename Key, typename Make>
const auto& cached(const Key& key, Make make) {
  // Shapes that depend on the data may never repeat.
  constexpr size_t kMost = 1024;
  static auto& made = *new std::map<Key, decltype(make())>;  // oneDNN's own statics may end first.
  if (const auto found = made.find(key); found != made.end()) return found->second;
  if (made.size() == kMost) made.clear();
  return made.emplace(key, make()).first->second;
}

}  // namespace stint::cpu::onednn
