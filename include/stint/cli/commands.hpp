#pragma once

#include <string>
#include <vector>

#include "stint/base/error.hpp"

/// Each command returns its exit code, or throws.
namespace stint {

/// What follows the command's name.
using Arguments = std::vector<std::string>;

int train_command(const Arguments& arguments);
std::string train_help();

int eval_command(const Arguments& arguments);
std::string eval_help();

int predict_command(const Arguments& arguments);
std::string predict_help();

int report_command(const Arguments& arguments);
std::string report_help();

int submit_command(const Arguments& arguments);
std::string submit_help();

int status_command(const Arguments& arguments);
std::string status_help();

int verify_command(const Arguments& arguments);
std::string verify_help();

int inspect_command(const Arguments& arguments);
std::string inspect_help();

int pack_command(const Arguments& arguments);
std::string pack_help();

int selftest_command(const Arguments& arguments);
std::string selftest_help();

int requeue_command(const Arguments& arguments);
std::string requeue_help();

}  // namespace stint
