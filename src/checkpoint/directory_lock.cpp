#include "checkpoint/directory_lock.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
#include <random>
#include <thread>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "io/process_table.hpp"
#include "stint/base/error.hpp"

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

/// Not synced: after a power failure there is no owner.
void put_note(FileSystem& files, const Path& path, const std::string& text) {
  with_retries([&] {
    const auto file = files.create(path);
    file->append(bytes_of(text));
    file->close();
  });
}

/// The heartbeat of a run's owner. Nothing if it has none, or if its process is known to have
/// ended.
std::optional<std::string> beat_of_possible_owner(FileSystem& files, const Path& run) {
  for (const std::string& owner : files.list(run / kLockFolder)) {
    const Path directory = run / kLockFolder / owner;
    if (process_has_ended(split(files.read_note(directory / kOwnerFile), '\n').back())) continue;
    return files.read_note(directory / kBeatFile);
  }
  return std::nullopt;
}

}  // namespace

DirectoryLock::DirectoryLock(FileSystem& files, Path run_directory, const std::string& description,
                             double allocated_since, const std::function<void()>& poll)
    : files_(files),
      allocated_since_(allocated_since),
      run_(std::move(run_directory)),
      id_(random_id()),
      private_(run_ / kLockFolder / id_) {
  owner_note_ = description + "\n" + own_process_identity();
  do {
    for (const std::string& owner : files_.list(run_ / kLockFolder)) wait_out(owner, poll);
  } while (!try_claim());
  beat();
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

/// A rename replaces no directory that holds anything, so of two claims one fails.
bool DirectoryLock::try_claim() {
  constexpr int kMostTries = 3;  // The owner of the moment clears other claims away.
  const Path claim = run_ / (kTransitPrefix + random_id());
  try {
    files_.make_directory(claim);
    files_.make_directory(claim / id_);
    note_owner(claim / id_);
    // BeeGFS does not even replace an empty one.
    files_.remove(run_ / kLockFolder);
    files_.rename(claim, run_ / kLockFolder);
    return true;
  } catch (const Error&) {
    if (files_.exists(private_)) return true;
    files_.remove_tree(claim);
    if (files_.list(run_ / kLockFolder).empty() && ++failed_claims_ == kMostTries) throw;
    return false;
  }
}

/// On a full disk it takes the lock to make room, so each beat tries this again.
void DirectoryLock::note_owner(const Path& directory) {
  has_owner_note_ = !failure_of([&] { put_note(files_, directory / kOwnerFile, owner_note_); });
}

void DirectoryLock::wait_out(const std::string& owner, const std::function<void()>& poll) {
  const Path directory = run_ / kLockFolder / owner;
  const auto lines = split(files_.read_note(directory / kOwnerFile), '\n');
  const std::string who = lines.front().empty() ? "an unknown process" : lines.front();
  std::string seen = files_.read_note(directory / kBeatFile);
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
    const std::string beat = files_.read_note(directory / kBeatFile);
    if (beat.empty() || beat == seen) continue;
    if (waiting.seconds() > kPatienceSeconds) {
      throw RunDirectoryError(fmt::format(
          "{} is in use by {}. Stop that job, or choose another --run-dir", run_.string(), who));
    }
    seen = beat;
    silence.lap();
  }
  predecessor_ = last_beat(files_, run_);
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
  // A missed beat is safe: at worst a successor takes over. Saves report a failing disk.
  failure_of([&] {
    lost_ = !files_.exists(private_);
    if (lost_) return;
    if (!has_owner_note_) note_owner(private_);
    std::string text = fmt::format("{} {} {}", ++beats_, allocated_since_, unix_time());
    if (const std::scoped_lock lock(mutex_); live_) text += "\n" + json_text(live_->to_json());
    put_note(files_, private_ / kBeatFile, text);
  });
}

std::vector<std::string> DirectoryLock::owners(FileSystem& files, const Path& run) {
  return files.list(run / kLockFolder);
}

void DirectoryLock::show(const LiveProgress& live) {
  const std::scoped_lock lock(mutex_);
  live_ = live;
}

std::optional<DirectoryLock::Beat> DirectoryLock::last_beat(FileSystem& files, const Path& run) {
  for (const std::string& owner : files.list(run / kLockFolder)) {
    std::string text;
    // It is empty for a moment at each beat.
    for (int look = 0; look < 3 && text.empty(); ++look) {
      if (look > 0) std::this_thread::sleep_for(kPollInterval);
      text = files.read_note(run / kLockFolder / owner / kBeatFile);
    }
    const auto lines = split(text, '\n');
    const auto fields = split(lines.front(), ' ');
    if (fields.size() != 3) continue;
    Beat beat{parse_real(fields[1]).value_or(0), parse_real(fields[2]).value_or(0)};
    if (lines.size() > 1)
      failure_of([&] { beat.live = LiveProgress::from_json(parse_json(lines[1])); });
    return beat;
  }
  return std::nullopt;
}

std::vector<bool> DirectoryLock::have_live_owners(FileSystem& files,
                                                  const std::vector<Path>& runs) {
  std::map<size_t, std::string> undecided;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (const auto beat = beat_of_possible_owner(files, runs[i])) undecided[i] = *beat;
  }
  std::vector<bool> live(runs.size());
  for (const Stopwatch watching; !undecided.empty() && watching.seconds() < 4 * kBeatSeconds;) {
    std::this_thread::sleep_for(4 * kPollInterval);
    std::erase_if(undecided, [&](const auto& entry) {
      const auto beat = beat_of_possible_owner(files, runs[entry.first]);
      live[entry.first] = beat && !beat->empty() && *beat != entry.second;
      return !beat || live[entry.first];
    });
  }
  return live;
}

}  // namespace stint
