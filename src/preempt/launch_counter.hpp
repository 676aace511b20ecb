#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/store.hpp"

/// Counts the launches in a row that ended without a new checkpoint, so that a job that can never
/// make progress is not requeued for ever.
namespace stint {

/// For the owner of the run directory. Counts this launch as failed, until it saves or calls
/// `clear_launch_count`. Throws Error if `limit` launches have failed before it. That starts the
/// count again, so a person who submits the job once more gets as many new tries.
void count_launch(FileSystem& files, CheckpointStore& store, const Path& run_directory,
                  int64_t limit);

/// For a launch that ends cleanly, whatever its exit code.
void clear_launch_count(CheckpointStore& store);

/// Whether the last launch was counted and never cleared: it runs, or it crashed or hung.
bool launch_is_open(FileSystem& files, const Path& run_directory);

/// For the batch script, between launches. It also sees those that died too early to count
/// themselves. Returns false if this makes `limit` in a row.
bool count_requeue(FileSystem& files, const Path& run_directory, int64_t limit);
void clear_requeue_count(FileSystem& files, const Path& run_directory);

/// Says, until the next launch, why the run is not being tried again.
void record_failure(FileSystem& files, const Path& run_directory, const std::string& reason);
std::optional<std::string> recorded_failure(FileSystem& files, const Path& run_directory);

/// Tells the batch script that another launch in this job would fail alike. It never throws, and
/// returns false if another rank has done so first.
bool mark_job_as_failed(FileSystem& files, const Path& run_directory);

/// Like `record_failure`, for any rank that is about to abort the job over an error that another
/// launch would meet again. The launcher's exit code may then be a killed rank's, so this also
/// tells the batch script. Returns false if another rank has done so first.
bool record_lasting_failure(FileSystem& files, const Path& run_directory,
                            const std::string& reason);
/// Whether this Slurm job's last launch did that.
bool has_lasting_failure(FileSystem& files, const Path& run_directory);

/// Says, until the next launch, that one was asked for: how the last one ended no longer counts.
void record_queued(FileSystem& files, const Path& run_directory);
bool is_queued(FileSystem& files, const Path& run_directory);

}  // namespace stint
