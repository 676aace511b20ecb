#include "checkpoint/background_saver.hpp"

#include <nlohmann/json.hpp>

#include "base/background.hpp"
#include "base/clock.hpp"
#include "base/log.hpp"

namespace stint {

BackgroundSaver::BackgroundSaver(Communicator ranks, Device& device, FileSystem& files,
                                 CheckpointStore& store, int64_t keep_last,
                                 std::function<void()> sync_history)
    : ranks_(std::move(ranks)),
      files_(files),
      store_(store),
      keep_last_(keep_last),
      sync_history_(std::move(sync_history)),
      snapshot_(device) {}

void BackgroundSaver::begin(Manifest manifest, std::vector<Payload> payloads, double stalled,
                            bool copies) {
  const Stopwatch copying;
  copies ? snapshot_.take(std::move(payloads)) : snapshot_.borrow(std::move(payloads));
  manifest_ = std::move(manifest);
  retry();
  result_.stall_seconds = stalled + copying.seconds();
}

void BackgroundSaver::retry() {
  result_ = {.position = manifest_.position, .failure = {}};
  stage_ = Stage::kWriting;
  store_.name_next_draft();
  run_in_background("writing a checkpoint", [this] {
    manifest_.files = snapshot_.write(files_, store_.draft_directory());
  });
}

void BackgroundSaver::run_in_background(const char* phase, std::function<void()> work) {
  work_ = run_watched(phase, [this, work = std::move(work)] {
    const Stopwatch stopwatch;
    work();
    result_.write_seconds += stopwatch.seconds();
  });
}

bool BackgroundSaver::busy() const { return !is_done(work_, {}); }

std::optional<SaveResult> BackgroundSaver::advance() {
  try {
    ranks_.agree([&] {
      if (work_.valid()) work_.get();
    });
  } catch (const AgreedError& error) {
    result_.failure = error;
  }
  if (stage_ == Stage::kCommitting) {
    stage_ = Stage::kIdle;
    return result_;
  }
  stage_ = Stage::kCommitting;
  if (!result_.failure) gather_reports();
  if (ranks_.is_root()) run_in_background("committing a checkpoint", [this] { commit(); });
  return std::nullopt;
}

void BackgroundSaver::gather_reports() {
  Json own{
      {"stall", result_.stall_seconds}, {"write", result_.write_seconds}, {"files", Json::array()}};
  for (const FileRecord& file : manifest_.files) own["files"].push_back(file.to_json());
  manifest_.files.clear();
  for (const std::string& text : ranks_.gather(json_text(own))) {
    const Json report = parse_json(text);
    result_.stall_seconds = std::max(result_.stall_seconds, report["stall"].get<double>());
    result_.write_seconds = std::max(result_.write_seconds, report["write"].get<double>());
    for (const Json& file : report["files"]) {
      result_.bytes += manifest_.files.emplace_back(FileRecord::from_json(file)).size;
    }
  }
}

void BackgroundSaver::commit() {
  // Whatever fails, the draft goes: it may be what filled the disk.
  const auto tidy = [](const char* job, auto work) {
    try {
      work();
    } catch (const Error& error) {
      log::warn("could not {}: {}", job, error.what());
    }
  };
  const auto discard = [&] {
    tidy("remove an unfinished checkpoint", [&] { store_.discard_draft(); });
  };
  if (result_.failure) return discard();
  try {
    store_.commit(manifest_, sync_history_);
  } catch (const Error&) {
    discard();
    throw;
  }
  tidy("remove old checkpoints", [&] { store_.prune(keep_last_); });
}

SaveResult BackgroundSaver::wait() {
  while (true) {
    if (ranks_.any(!is_done(work_, kPatientWait))) continue;
    if (const auto result = advance()) return *result;
  }
}

}  // namespace stint
