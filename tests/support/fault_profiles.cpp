#include "fault_profiles.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <sstream>

namespace faults {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

bool lies_in(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + "/");
}

bool is_there(const std::string& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool changes_names(const Call& call) {
  return std::set<std::string>{"create", "rename", "symlink", "mkdir", "remove"}.contains(
      call.operation);
}

class Client {
 public:
  virtual ~Client() = default;

  long play(const Call& call, const Work& work) {
    const bool ends_writes = call.operation == "fsync" || call.operation == "close";
    if (ends_writes && lost_.erase(call.descriptor) > 0) {
      work(call.path.c_str());
      return fail(late_error(), "a write fails only at fsync or close");
    }
    return call.operation == "close" ? work(call.path.c_str()) : serve(call, work);
  }

  bool loses_write(int descriptor) {
    const bool loses = happens();
    if (loses) lost_.insert(descriptor);
    return loses;
  }

 protected:
  virtual long serve(const Call& call, const Work& work) = 0;
  virtual int late_error() const { return EIO; }

  bool happens(double share = 1) { return std::bernoulli_distribution(share * rate_)(random_); }

  static void note(const std::string& rule) {
    const int log = real<int>("open", setting("FAULT_LOG").c_str(), O_WRONLY | O_APPEND);
    real<ssize_t>("write", log, (rule + "\n").c_str(), rule.size() + 1);
    real<int>("close", log);
  }

  static long fail(int error, const std::string& rule) {
    note(rule);
    errno = error;
    return -1;
  }

 private:
  double rate_ = std::stod(setting("FAULT_RATE"));
  std::mt19937_64 random_{std::hash<std::string>()(
      setting("FAULT_SEED") + " " + setting("OMPI_COMM_WORLD_RANK") + setting("PMI_RANK"))};
  std::set<int> lost_;
};

/// nfs(5), under "Directory entry caching", and the BUGS of rename(2) and mkdir(2).
class Nfs final : public Client {
  long serve(const Call& call, const Work& work) override {
    if (call.operation != "fsync" && happens()) return fail(ESTALE, "a stale handle");
    if (call.descriptor >= 0) return work(call.path.c_str());
    // A listing or a change brings the directory's attributes, which end what was cached of it.
    const std::string fetched = call.operation == "list" ? call.path : parent_of(call.path);
    std::erase_if(missing_, [&](const auto& entry) {
      const bool is_fetched = call.operation == "list" || changes_names(call);
      return entry.second < Clock::now() || (is_fetched && parent_of(entry.first) == fetched);
    });
    for (const auto& [name, until] : missing_) {
      if (lies_in(call.path, name) && is_there(name))
        return fail(ENOENT, "a name is still remembered as missing");
    }
    const long result = work(call.path.c_str());
    if (result < 0 && errno == ENOENT) remember_missing(call.path);
    if (result < 0 || !changes_names(call) || call.operation == "create" || !happens(4))
      return result;
    const bool makes = call.operation == "mkdir" || call.operation == "symlink";
    return fail(makes ? EEXIST : ENOENT, "a change is made, and reported as failed");
  }

  void remember_missing(std::string path) {
    while (!is_there(parent_of(path))) path = parent_of(path);
    if (!is_there(path)) missing_.try_emplace(path, Clock::now() + 30s);  // acdirmin
    errno = ENOENT;
  }

  std::map<std::string, Clock::time_point> missing_;
};

/// The metadata server's rename, and the client's tuneDirSubentryCacheValidityMS.
class BeeGfs final : public Client {
  struct Entry {
    int directory;
    Clock::time_point until;
  };

  int late_error() const override { return EREMOTEIO; }

  long serve(const Call& call, const Work& work) override {
    if (happens()) return fail(ECOMM, "a server does not answer");
    if (call.descriptor >= 0) return work(call.path.c_str());
    const bool is_rename = call.operation == "rename";
    if (is_rename && parent_of(call.from) != parent_of(call.path) && is_open_file(call.from))
      return fail(EBUSY, "an open file is not moved to another directory");
    std::error_code missing;
    if (is_rename && is_directory(std::filesystem::symlink_status(call.path, missing)))
      return fail(EEXIST, "no directory is replaced");
    const bool removes = is_rename || call.operation == "remove";
    std::erase_if(known_, [&](const auto& entry) {
      const bool is_own_change =
          lies_in(entry.first, call.path) || (is_rename && lies_in(entry.first, call.from));
      const bool ends = entry.second.until < Clock::now() || (removes && is_own_change);
      if (ends) real<int>("close", entry.second.directory);
      return ends;
    });
    return work(removes ? call.path.c_str() : as_remembered(call.path).c_str());
  }

  static bool is_open_file(const std::string& path) {
    std::error_code missing;
    if (!is_regular_file(std::filesystem::symlink_status(path, missing))) return false;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      if (std::filesystem::equivalent(entry.path(), path, missing)) return true;
    }
    return false;
  }

  /// The path through the directory that its parent's name led to within the last second.
  std::string as_remembered(const std::string& path) {
    const std::string parent = parent_of(path);
    if (!known_.contains(parent)) {
      const int directory = real<int>("open", parent.c_str(), O_PATH | O_CLOEXEC);
      if (directory < 0) return path;
      known_[parent] = {directory, Clock::now() + 1s};
    }
    return "/proc/self/fd/" + std::to_string(known_[parent].directory) + path.substr(parent.size());
  }

  std::map<std::string, Entry> known_;
};

/// The manual's "Client eviction": every call fails until the client has connected again.
class Lustre final : public Client {
  long serve(const Call& call, const Work& work) override {
    if (Clock::now() < evicted_until_) return fail(ESHUTDOWN, "the client is not connected");
    if (!happens(0.25)) return work(call.path.c_str());
    evicted_until_ = Clock::now() + 30ms;
    return fail(EIO, "the client is evicted");
  }

  Clock::time_point evicted_until_;
};

std::mutex* lock = nullptr;
thread_local bool is_playing = false;

/// Never destroyed: threads may outlive `main`.
Client* client() {
  static Client* const own = []() -> Client* {
    lock = new std::mutex;
    ::pthread_atfork(nullptr, nullptr, [] { lock = new std::mutex; });
    const std::string name = setting("FAULT_PROFILE");
    if (name == "nfs") return new Nfs;
    if (name == "beegfs") return new BeeGfs;
    return name == "lustre" ? new Lustre : nullptr;
  }();
  return own;
}

bool is_played(const std::string& path) {
  if (is_playing || client() == nullptr) return false;
  std::istringstream roots(setting("FAULT_ROOTS"));
  for (std::string root; std::getline(roots, root, ':');) {
    if (lies_in(path, root)) return true;
  }
  return false;
}

}  // namespace

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string path_of(int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  const int before = errno;
  real<ssize_t>("readlink", link.c_str(), path.data(), path.size() - 1);
  errno = before;
  return path.data();
}

long play(const Call& call, const Work& work) {
  if (!is_played(call.path)) return work(call.path.c_str());
  const std::scoped_lock held(*lock);
  is_playing = true;
  const long result = client()->play(call, work);
  is_playing = false;
  return result;
}

bool loses_write(const Call& call) {
  if (!is_played(call.path)) return false;
  const std::scoped_lock held(*lock);
  return client()->loses_write(call.descriptor);
}

}  // namespace faults
