#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace stint {

/// Memory that a thread keeps for its next sample. The C library would hand blocks of this size
/// back to the kernel, and faulting them in again takes as long as decoding a photo.
class ScratchBytes {
 public:
  /// This many bytes past the end may be touched, which lets a vector loop run over.
  static constexpr size_t kSlack = 64;

  explicit ScratchBytes(size_t size);
  std::byte* data() const { return bytes_.get(); }

 private:
  struct GiveBack {
    size_t capacity;
    void operator()(std::byte* bytes) const;
  };
  std::unique_ptr<std::byte, GiveBack> bytes_;
};

/// An array of numbers that are left uninitialised.
template <typename T>
class Scratch {
 public:
  explicit Scratch(size_t count) : count_(count), bytes_(count * sizeof(T)) {}

  T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
  std::span<T> span() const { return {data(), count_}; }

 private:
  size_t count_;
  ScratchBytes bytes_;
};

}  // namespace stint
