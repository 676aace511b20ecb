#include "stint/checkpoint/directory_lock.hpp"

#include <fmt/format.h>

#include <random>
#include <thread>

#include "stint/base/clock.hpp"
#include "stint/base/error.hpp"
#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/checkpoint/process_identity.hpp"

namespace stint {
namespace {

constexpr const char* kLockFolder = ".lock";
/// Claims that are being made, and owners that are being removed.
constexpr const char* kTransitPrefix = ".lock-transit-";
/// Two lines: a description for people, and the process's identity.
constexpr const char* kOwnerFile = "owner";
constexpr const char* kBeatFile = "heartbeat";
constexpr auto kPollInterval = std::chrono::milliseconds(25);

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

/// Opens the file anew each time, which is what makes NFS fetch it again.
std::string read_or_empty(FileSystem& files, const Path& path) {
  try {
    return files.read_text(path, 4096);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

DirectoryLock::DirectoryLock(FileSystem& files, Path run_directory, const std::string& description,
                             const std::function<void()>& poll)
    : files_(files),
      run_(std::move(run_directory)),
      id_(random_id()),
      private_(run_ / kLockFolder / id_) {
  do {
    for (const std::string& owner : files_.list(run_ / kLockFolder)) wait_out(owner, poll);
  } while (!try_claim(description));
  heartbeat_.emplace(kBeatSeconds, [this] { beat(); });
  remove_leftovers();
}

DirectoryLock::~DirectoryLock() {
  heartbeat_.reset();
  try {
    files_.remove_tree(private_);
    if (files_.list(run_ / kLockFolder).empty()) files_.remove(run_ / kLockFolder);
  } catch (const Error& error) {
    log::warn("the next launch will clear the lock: {}", error.what());
  }
}

/// A rename replaces a missing or empty directory and no other, so of two claims one fails.
bool DirectoryLock::try_claim(const std::string& description) {
  const Path claim = run_ / (kTransitPrefix + id_);
  try {
    files_.make_directory(claim);
    files_.make_directory(claim / id_);
    files_.create(claim / id_ / kOwnerFile)
        ->append(bytes_of(description + "\n" + own_process_identity()));
    files_.rename(claim, run_ / kLockFolder);
    return true;
  } catch (const Error&) {
    // NFS can report a failure for a rename that it repeated after a lost reply.
    if (files_.exists(private_)) return true;
    files_.remove_tree(claim);
    if (files_.list(run_ / kLockFolder).empty()) throw;
    return false;
  }
}

void DirectoryLock::wait_out(const std::string& owner, const std::function<void()>& poll) {
  const Path directory = run_ / kLockFolder / owner;
  const auto lines = split(read_or_empty(files_, directory / kOwnerFile), '\n');
  const std::string who = lines.front().empty() ? "an unknown process" : lines.front();
  std::string last_beat = read_or_empty(files_, directory / kBeatFile);
  const Stopwatch waiting;
  Stopwatch silence;
  for (bool first = true; !process_has_ended(lines.back()); first = false) {
    if (!files_.exists(directory)) return;
    if (first) log::info("waiting for the run directory, which {} has held", who);
    if (silence.seconds() > kSilenceSeconds) {
      log::warn("taking over from {}, which has been silent for {} s", who, kSilenceSeconds);
      break;
    }
    poll();
    std::this_thread::sleep_for(kPollInterval);
    const std::string beat = read_or_empty(files_, directory / kBeatFile);
    if (beat.empty() || beat == last_beat) continue;
    if (waiting.seconds() > kPatienceSeconds) {
      throw RunDirectoryError(fmt::format(
          "{} is in use by {}. Stop that job, or choose another --run-dir", run_.string(), who));
    }
    last_beat = beat;
    silence.lap();
  }
  evict(owner);
}

/// The path names that one owner, so a slow contender cannot evict whoever came after it.
void DirectoryLock::evict(const std::string& owner) {
  const Path directory = run_ / kLockFolder / owner;
  try {
    files_.rename(directory, run_ / (kTransitPrefix + random_id()));
  } catch (const Error&) {
    if (files_.exists(directory)) throw;
  }
}

/// Renaming is not enough on NFS, where a client may still reach a directory by its old name.
void DirectoryLock::remove_leftovers() {
  constexpr int kTries = 3;  // A dying rank may still add a file.
  for (const std::string& name : files_.list(run_)) {
    for (int attempt = 1; name.starts_with(kTransitPrefix) && files_.exists(run_ / name);
         ++attempt) {
      try {
        files_.remove_tree(run_ / name);
      } catch (const Error& error) {
        if (attempt < kTries) continue;
        log::warn("an earlier launch left files behind: {}", error.what());
        break;
      }
    }
  }
}

void DirectoryLock::beat() {
  try {
    lost_ = !files_.exists(private_);
    if (!lost_) files_.create(private_ / kBeatFile)->append(bytes_of(std::to_string(++beats_)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A missed beat is safe: at worst a successor takes over. Saves report a failing disk.
  }
}

}  // namespace stint
