#include "comm/node_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "io/descriptor.hpp"

namespace stint {
namespace {

/// Tells the file from whatever has the same path in another process namespace.
std::string identity_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? fmt::format("{}:{}", status.st_dev, status.st_ino)
                                            : "";
}

}  // namespace

NodeMemory::NodeMemory(const Communicator& node, int64_t bytes) : bytes_(bytes) {
  Descriptor file;
  std::string path;
  if (node.is_root()) {
    file = Descriptor(::memfd_create("stint-data", MFD_CLOEXEC));
    if (file.valid() && ::ftruncate(file.get(), bytes) != 0) file = Descriptor();
    path = fmt::format("/proc/{}/fd/{}", ::getpid(), file.get());
  }
  path = node.broadcast(path);
  const std::string identity = identity_of(path);
  if (node.broadcast(identity) == identity && !identity.empty() && !node.is_root()) {
    file = Descriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  }
  shared_ = !node.any(!file.valid());
  if (bytes == 0) return;
  void* address =
      ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
             shared_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, shared_ ? file.get() : -1, 0);
  if (address != MAP_FAILED) address_ = address;
}

NodeMemory::~NodeMemory() {
  if (address_ != nullptr) ::munmap(address_, bytes_);
}

void NodeMemory::check() const {
  if (bytes_ > 0 && address_ == nullptr) {
    throw Error("out of memory: cannot map " + rounded_size_text(static_cast<int64_t>(bytes_)));
  }
}

}  // namespace stint
