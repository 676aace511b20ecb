#include "run/run_directory.hpp"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <thread>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "comm/world.hpp"
#include "preempt/launch_counter.hpp"
#include "run/config_file.hpp"
#include "run/lane_plan.hpp"

namespace stint {
namespace {

std::string describe_owner(const std::string& job) {
  return fmt::format("process {} on {}{}", ::getpid(), host_name(),
                     job.empty() ? "" : fmt::format(" (Slurm job {})", job));
}

}  // namespace

void check_run_directory_path(FileSystem& files, const Path& path) {
  Path existing = path;
  while (!files.exists(existing)) existing = existing.parent_path();
  if (!is_folder(existing)) {
    throw InputError(fmt::format("--run-dir: {} is not a directory", existing.string()));
  }
  if (::access(existing.c_str(), W_OK) != 0) {
    throw InputError(fmt::format("--run-dir: cannot write in {}: {}", existing.string(),
                                 std::generic_category().message(errno)));
  }
}

void RunDirectory::NewFolder::make(FileSystem& files, const Path& path) {
  if (!files.exists(path)) made_ = path;
  files.make_directories(path);
}

RunDirectory::NewFolder::~NewFolder() {
  // Its parents stay: another job may be about to use them.
  if (!made_.empty()) ::rmdir(made_.c_str());
}

RunDirectory::RunDirectory(const Communicator& ranks, FileSystem& files, const TrainConfig& config,
                           const Json& first_choices, const Allocation& allocation,
                           const std::function<void()>& poll)
    : files_(files),
      path_(config.run_dir),
      private_(acquire(ranks, allocation, poll)),
      store_(files, path_, private_),
      keep_last_(config.rewind_to.empty() ? std::optional(config.keep_last) : std::nullopt) {
  try {
    check_shared(ranks);
    ranks.agree_patiently([&] {
      if (!ranks.is_root()) return;
      if (failure_of([&] { files_.write_text(private_ / "room", "?"); })) make_room();
      has_noted_lanes_ =
          !files_.exists(path_ / kLanesFile) && !is_own_config_file(files_, path_ / kConfigFile);
      if (has_noted_lanes_) store_.publish(kLanesFile, json_text(first_choices));
      count_launch(files_, store_, path_, config.max_failed_launches);
    });
  } catch (const AgreedError&) {
    ranks.on_root([&] { check_still_owner(); });
    throw;
  }
}

void RunDirectory::make_room() {
  for (const Position& position : list_checkpoints(files_, path_)) {
    const Path directory = path_ / kCheckpointsFolder / position.name();
    if (!keep_last_ || failure_of([&] { verify_checkpoint(files_, directory, position); }))
      continue;
    return store_.prune(*keep_last_, position);
  }
}

Path RunDirectory::acquire(const Communicator& ranks, const Allocation& allocation,
                           const std::function<void()>& poll) {
  const Phase phase("locking the run directory");
  std::string private_path;
  ranks.agree_patiently([&] {
    if (!ranks.is_root()) return;
    try {
      new_folder_.make(files_, path_);
      private_path =
          lock_.emplace(files_, path_, describe_owner(allocation.job_id), allocation.since, poll)
              .private_directory();
    } catch (const Error& error) {
      if (error.code() != ExitCode::kFailure) throw;
      throw Error(fmt::format("the run directory cannot be written: {}", error.what()));
    }
  });
  return ranks.broadcast(private_path);
}

void RunDirectory::check_shared(const Communicator& ranks) const {
  constexpr int kLooks = 40;  // A network file system may take a moment to show a new directory.
  bool is_seen = false;
  const auto look_again = [&] {
    is_seen = is_seen || files_.exists(private_);
    // Listing makes NFS forget that a name was missing.
    if (!is_seen) {
      for (const Path& folder : {path_.parent_path(), path_, private_.parent_path()})
        failure_of([&] { files_.list(folder); });
    }
  };
  for (int look = 0; look < kLooks; ++look) {
    ranks.agree(look_again);
    if (!ranks.any(!is_seen)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  ranks.agree([&] {
    if (is_seen) return;
    throw InputError(
        fmt::format("{} on {} is not the directory that rank 0 sees. Put --run-dir on a file "
                    "system that all nodes share",
                    path_.string(), host_name()));
  });
}

void RunDirectory::check_still_owner() const {
  if (files_.exists(private_)) return;
  throw RunDirectoryError(fmt::format(
      "another job has taken over {}, or it was moved or removed. This launch ends without saving",
      path_.string()));
}

void RunDirectory::repair(const Recovery& recovery) {
  for (const Damage& damage : recovery.damaged) {
    const Path moved = store_.set_aside(Path(kCheckpointsFolder) / damage.position.name());
    log::warn("{} is damaged: {}. It is now {}", damage.position.name(), damage.problem,
              moved.string());
  }
  if (recovery.checkpoint) store_.point_links_at(recovery.checkpoint->manifest);
}

void RunDirectory::check_usable(int64_t checkpoint_bytes) {
  files_.make_link(kCheckpointsFolder, private_ / "probe");
  if (files_.kind(path_ / kCheckpointsFolder) == FileKind::kSymlink) {
    // If it leads to another file system, no commit could rename into it.
    files_.rename(private_ / "probe", path_ / kCheckpointsFolder / ".probe");
    files_.remove(path_ / kCheckpointsFolder / ".probe");
  }
  std::filesystem::space_info space{};
  const auto fits = [&] {
    std::error_code unknown;
    space = std::filesystem::space(path_, unknown);
    return unknown || space.capacity == 0 ||
           std::cmp_greater_equal(space.available, checkpoint_bytes);
  };
  if (fits()) return;
  make_room();
  if (fits()) return;
  throw Error(fmt::format(
      "{} has {} of free space, and a checkpoint needs {}. Free some, or lower --keep-last",
      path_.string(), rounded_size_text(static_cast<int64_t>(space.available)),
      rounded_size_text(checkpoint_bytes)));
}

void RunDirectory::write_config(const TrainConfig& config) {
  if (!is_own_config_file(files_, path_ / kConfigFile)) store_.make_way(kConfigFile);
  store_.publish(kConfigFile, config_file_text(config));
  if (files_.exists(path_ / kLanesFile)) store_.withdraw(kLanesFile);
}

void RunDirectory::end_in_order(ExitCode code) {
  // A launch that was refused has begun no run.
  if (has_noted_lanes_ && code != ExitCode::kRunAgain)
    failure_of([&] { store_.withdraw(kLanesFile); });
  if (lock_) clear_launch_count(store_);
}

}  // namespace stint
