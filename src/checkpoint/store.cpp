#include "checkpoint/store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/log.hpp"

namespace stint {

std::vector<Position> list_checkpoints(FileSystem& files, const Path& run_directory) {
  std::vector<Position> positions;
  for (const std::string& name : files.list(run_directory / kCheckpointsFolder)) {
    if (const auto position = Position::parse(name)) positions.push_back(*position);
  }
  std::ranges::sort(positions, std::greater());
  return positions;
}

CheckpointStore::CheckpointStore(FileSystem& files, Path run_directory, Path private_directory)
    : files_(files), run_(std::move(run_directory)), private_(std::move(private_directory)) {}

Path CheckpointStore::directory_of(const Position& position) const {
  return run_ / kCheckpointsFolder / position.name();
}

void CheckpointStore::commit(const Manifest& manifest, const std::function<void()>& sync_history) {
  sync_history();
  if (placed_ == manifest.position) {
    discard_draft();  // An earlier try failed after its rename, and a checkpoint is never replaced.
  } else {
    files_.write_text(draft_directory() / kManifestFile, manifest.text());
    files_.sync_directory(draft_directory());
    files_.make_directories(run_ / kCheckpointsFolder);
    files_.rename(draft_directory(), directory_of(manifest.position));
    placed_ = manifest.position;
  }
  files_.sync_directory(run_ / kCheckpointsFolder);
  point_links_at(manifest);
}

void CheckpointStore::point_links_at(const Manifest& manifest) {
  const bool has_best = manifest.best && files_.exists(directory_of(*manifest.best));
  const bool moved_best = point_link(kBestLink, has_best ? manifest.best : std::nullopt);
  if (point_link(kLatestLink, manifest.position) || moved_best) files_.sync_directory(run_);
}

bool CheckpointStore::point_link(const char* link, const std::optional<Position>& target) {
  const Path path = run_ / link;
  const Path spare = private_ / link;
  const Path old_target = files_.read_link(path).value_or("");
  const bool is_ours = old_target.parent_path() == kCheckpointsFolder;
  if (!target) {
    if (is_ours) files_.rename(path, spare);
    return is_ours;
  }
  const Path relative = Path(kCheckpointsFolder) / target->name();
  if (old_target == relative) return false;
  if (!is_ours) make_way(link);
  files_.remove(spare);
  files_.make_link(relative, spare);
  files_.rename(spare, path);
  return true;
}

const Manifest* CheckpointStore::manifest_of(const Position& position) {
  if (!manifests_.contains(position)) {
    try {
      manifests_[position] = Manifest::read(files_, directory_of(position));
    } catch (const Error& error) {
      // Or the best that it names would go.
      rethrow_if_passing(error);
      return nullptr;
    }
  }
  return manifests_[position].position == position ? &manifests_[position] : nullptr;
}

void CheckpointStore::prune(int64_t keep_last, const std::optional<Position>& whole) {
  // A checkpoint's best is never later than itself, so one pass from the furthest finds them all.
  std::set<Position> named_best;
  int64_t seen = 0;
  for (const Position& position : list_checkpoints(files_, run_)) {
    const Manifest* manifest = manifest_of(position);
    if (manifest == nullptr) continue;
    const bool wanted = (whole && position > *whole) || ++seen <= keep_last || manifest->kept ||
                        named_best.contains(position);
    if (!wanted && files_.list(directory_of(position)).size() <= manifest->files.size() + 1) {
      remove(*manifest);
      manifests_.erase(position);
    } else if (manifest->best) {
      named_best.insert(*manifest->best);
    }
  }
}

void CheckpointStore::remove(const Manifest& manifest) {
  const Path doomed = private_ / manifest.position.name();
  files_.rename(directory_of(manifest.position), doomed);
  // Without this sync, a power failure could keep the name and lose the files.
  files_.sync_directory(run_ / kCheckpointsFolder);
  files_.remove_tree(doomed);
}

Path CheckpointStore::set_aside(const Path& relative) {
  const Path folder = run_ / kSetAsideFolder;
  Path target = folder / relative.filename();
  for (int copy = 2; files_.exists(target); ++copy) {
    target = folder / fmt::format("{}.{}", relative.filename().string(), copy);
  }
  files_.make_directories(folder);
  // The target is spelt through the private directory, as `.lock/ID/../../set-aside`. So the rename
  // fails once another job has taken the lock. Really moving it there first could lose it in a
  // crash.
  files_.rename(run_ / relative, private_ / target.lexically_relative(private_));
  return target;
}

void CheckpointStore::make_way(const std::string& name) {
  if (!files_.exists(run_ / name)) return;
  const Path moved = set_aside(name);
  log::warn("Stint keeps its own `{}` here, so the one that was there is now {}", name,
            moved.string());
}

void CheckpointStore::keep_for_good(const Position& position, const std::string& reason) {
  files_.write_text(private_ / "KEEP", reason + "\n");
  files_.rename(private_ / "KEEP", directory_of(position) / "KEEP");
  files_.sync_directory(directory_of(position));
}

void CheckpointStore::publish(const std::string& name, std::string_view text) {
  files_.write_text(private_ / name, text);
  move_in(name);
}

void CheckpointStore::publish(const std::string& name, const ReadableFile& original) {
  files_.write(private_ / name, [&](WritableFile& copy) {
    for_each_piece(original, [&](Bytes piece) { copy.append(piece); });
  });
  move_in(name);
}

void CheckpointStore::move_in(const std::string& name) {
  files_.rename(private_ / name, run_ / name);
  files_.sync_directory(run_);
}

}  // namespace stint
