#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time_spent.hpp"
#include "device/buffer.hpp"
#include "device/kernel.hpp"
#include "stint/base/error.hpp"

namespace stint {

/// Work on one stream runs in order, and work on two streams in any order unless an event ties
/// them. libtorch and all kernels use `kCompute`.
enum class Stream { kCompute, kExchange, kInput, kSave };

/// A point in a stream. Until it is first recorded, it counts as reached.
class Event {
 public:
  virtual ~Event() = default;

  /// Places the event after the work that is queued on the stream so far.
  virtual void record(Stream stream) = 0;
  /// Work that is queued on the stream from now on waits for the event. The host does not.
  virtual void hold(Stream stream) const = 0;
  /// Blocks the calling thread, which may be any.
  virtual void wait() const = 0;
};

/// Where a rank computes. A GPU only queues what it is given, and the host must not touch its
/// memory. The CPU does everything at once, so the same calls serve both. For the main thread
/// only.
class Device {
 public:
  enum class Place {
    kDevice,
    /// Host memory that the device copies to and from without holding the host up.
    kPinned,
  };

  virtual ~Device() = default;

  /// Negative for the CPU.
  virtual int gpu_index() const = 0;
  bool is_gpu() const { return gpu_index() >= 0; }
  /// The model, which decides the math libraries' kernels.
  virtual std::string kind() const = 0;

  virtual void run(const Kernel& kernel) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  /// Work that is queued on `then` from now on waits for the work queued on `first` so far.
  virtual void order(Stream first, Stream then) = 0;
  /// Blocks until all streams are idle.
  virtual void synchronise() = 0;
  /// The compute stream's own clock, which also counts its waits. Null if the host's is right.
  virtual std::unique_ptr<Timeline> make_timeline() { return nullptr; }
  /// The failure after which every call fails, whoever saw it first: kBadInput for a kernel's
  /// assertion, and kRunAgain for broken hardware. It does not block.
  virtual std::optional<Error> sticky_error() const { return std::nullopt; }
  /// For other libraries: a `cudaStream_t`.
  virtual void* native(Stream stream) const = 0;

  /// Zeroed. Making and freeing one may block until the device is idle.
  template <typename T>
  Buffer<T> buffer(int64_t size, Place place = Place::kDevice) {
    return Buffer<T>(allocate(size * sizeof(T), place), size);
  }

  /// For start-up, since it blocks.
  template <typename T>
  Buffer<T> buffer_of(const std::vector<T>& values) {
    Buffer<T> result = buffer<T>(std::ssize(values));
    copy(std::span(values), result.span());
    synchronise();
    return result;
  }

  /// Within the device, or between it and the host. `to` may be longer.
  template <typename From, typename To>
  void copy(std::span<From> from, std::span<To> to, Stream stream = Stream::kCompute) {
    if (!from.empty()) copy_bytes(from.data(), to.data(), from.size_bytes(), stream);
  }

  template <typename T>
  void zero(std::span<T> values) {
    if (!values.empty()) zero_bytes(values.data(), values.size_bytes());
  }

  /// Lets the host read and change some of the device's memory. For start-up, since it blocks.
  void on_host(std::span<std::byte> memory, const std::function<void(std::span<std::byte>)>& use);

 private:
  virtual Memory allocate(size_t bytes, Place place) = 0;
  virtual void copy_bytes(const void* from, void* to, size_t bytes, Stream stream) = 0;
  virtual void zero_bytes(void* to, size_t bytes) = 0;
};

Device& cpu_device();

}  // namespace stint
