#pragma once

#include <string>

#include "stint/config/train_config.hpp"
#include "stint/io/file_system.hpp"

/// The `config.yaml` of a run directory.
namespace stint {

inline constexpr const char* kConfigFile = "config.yaml";

std::string config_file_text(const TrainConfig& config);

/// Whether the file exists and Stint wrote it. A user's file of the same name is never overwritten.
bool is_own_config_file(FileSystem& files, const Path& path);

/// The name of a run's own copy of the file that a flag gives.
std::string copy_name(const std::string& flag, const std::string& file);

}  // namespace stint
