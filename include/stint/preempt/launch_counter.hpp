#pragma once

#include <cstdint>

#include "stint/checkpoint/store.hpp"

/// Counts the launches in a row that crashed or hung before they saved, so that a job that can
/// never get on is not requeued for ever. For the owner of the run directory only.
namespace stint {

/// Counts this launch as failed, until it saves or calls `clear_launch_count`. Throws Error if
/// `limit` launches have failed before it. That clears the count, so a person who submits the job
/// again gets as many new tries.
void count_launch(FileSystem& files, CheckpointStore& store, const Path& run_directory,
                  int64_t limit);

/// For a launch that ends in order, whatever its exit code.
void clear_launch_count(CheckpointStore& store);

}  // namespace stint
