#include <fmt/ranges.h>

#include <thread>

#include "app/selftest/checks.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"
#include "checkpoint/directory_lock.hpp"

namespace stint::checks {
namespace {

Path folder_of(const Path& shared, int rank) { return shared / fmt::format("rank-{}", rank); }

void require(bool holds, std::string_view problem) {
  if (!holds) throw Error(fmt::format("on {}, {}", host_name(), problem));
}

/// A network file system may take a moment to show what another node has made.
bool appears(FileSystem& files, const Path& path) {
  constexpr double kPatience = 3;
  for (const Stopwatch waiting; !files.exists(path) && waiting.seconds() < kPatience;) {
    files.list(path.parent_path());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return files.exists(path);
}

/// Runs `work` on every rank, in a folder of the rank's own.
std::string on_every_node(const World& world, const Path& shared, std::string_view found,
                          const std::function<void(FileSystem&, const Path&)>& work) {
  world.all().agree([&] { work(posix_file_system(), folder_of(shared, world.all().rank())); });
  return fmt::format("{}, on {}", found, counted(world.node_count(), "node"));
}

/// A directory that is not empty, as a checkpoint or a claim of the lock is.
Path make_full_directory(FileSystem& files, const Path& path) {
  files.make_directory(path);
  files.create(path / "file");
  return path;
}

}  // namespace

std::string shared_folder(const World& world, const Path& folder) {
  const auto make_own = [&](FileSystem& files, const Path& own) {
    require(appears(files, folder),
            folder.parent_path().string() + " is not the one that rank 0 sees");
    files.make_directory(own);
  };
  std::string found =
      on_every_node(world, folder, folder.parent_path().string() + " is shared", make_own);
  world.all().on_root([&] {
    for (int rank = 1; rank < world.all().size(); ++rank)
      require(appears(posix_file_system(), folder_of(folder, rank)),
              fmt::format("rank {}'s files do not show", rank));
  });
  return found;
}

std::string sync(const World& world, const Path& folder) {
  const auto work = [](FileSystem& files, const Path& own) {
    const std::string text = fmt::format("{}", fmt::join(uneven_values(1000, 1), " "));
    files.write_text(own / "synced", text);
    files.sync_directory(own);
    require(files.read_text(own / "synced", std::ssize(text)) == text, "a file reads back changed");
  };
  return on_every_node(world, folder, "files and directories can be synced", work);
}

std::string rename(const World& world, const Path& folder) {
  const auto work = [](FileSystem& files, const Path& own) {
    files.rename(make_full_directory(files, own / "draft"), own / "committed");
    files.write_text(own / "moved", "old");
    files.rename(own / "moved", own / "committed" / "file");
    // As `metrics.jsonl` is replaced while somebody follows it.
    const auto open = files.open(own / "committed" / "file");
    files.write_text(own / "moved", "new");
    files.rename(own / "moved", own / "committed" / "file");
    require(files.read_note(own / "committed" / "file") == "new",
            "a rename does not replace a file");
  };
  return on_every_node(world, folder, "a rename moves a directory, and replaces a file", work);
}

std::string link(const World& world, const Path& folder) {
  const auto work = [](FileSystem& files, const Path& own) {
    for (const char* target : {"first", "second"}) {
      files.make_link(target, own / "new-link");
      files.rename(own / "new-link", own / "latest");
      require(files.read_link(own / "latest") == Path(target),
              "a symlink does not lead to its target");
    }
  };
  return on_every_node(world, folder, "symlinks can be made and replaced", work);
}

std::string lock(const World& world, const Path& folder) {
  const Communicator& ranks = world.all();
  std::optional<DirectoryLock> held;
  const auto take = [&] {
    held.emplace(posix_file_system(), folder, "a selftest", unix_time(), [] {});
  };
  const Path lock_folder = ranks.from_root([&] {
    take();
    return held->private_directory().parent_path().string();
  });
  const auto contend = [&](FileSystem& files, const Path& own) {
    require(appears(files, lock_folder) && DirectoryLock::have_live_owners(files, {folder}).front(),
            "the owner's heartbeat does not show");
    const Path claim = make_full_directory(files, own / "claim");
    require(failure_of([&] { files.rename(claim, lock_folder); }) != nullptr,
            "a second job gets the lock");
  };
  std::string found = on_every_node(world, folder, "it has one owner at a time", contend);
  ranks.agree([&] { held.reset(); });
  for (int next = 1; next < ranks.size(); ++next) {
    ranks.agree([&] {
      if (next == ranks.rank() && world.node().is_root()) take();
      held.reset();
    });
  }
  return found;
}

}  // namespace stint::checks
