#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stint/base/error.hpp"

/// Each command returns its exit code, or throws.
namespace stint {

class World;
struct TrainConfig;

/// What follows the command's name.
using Arguments = std::vector<std::string>;

/// Loads the libtorch back end, which lies beside the core's library, unless the program has
/// registered one. Throws InputError, with advice, if it cannot be loaded.
void load_backend();

/// Whether the command runs without the back end. Safe before any library is initialised.
bool computes_nothing(std::string_view command);

/// Whether `--ranks` or `--restarts` asks for ranks that no launcher has started yet.
bool starts_own_ranks(const TrainConfig& config);

/// Runs a command on every rank, under the watchdog, and returns its exit code. With `--ranks` it
/// starts them. An error is printed once.
///
/// `read` runs before MPI starts. Its result gives `--ranks` and `--hang-timeout`, and must be the
/// same on all ranks.
int run_on_ranks(const std::string& command, const Arguments& arguments,
                 const std::function<TrainConfig()>& read,
                 const std::function<ExitCode(const World&, const TrainConfig&)>& work);

int train_command(const Arguments& arguments);
std::string train_help();

int eval_command(const Arguments& arguments);
std::string eval_help();

int predict_command(const Arguments& arguments);
std::string predict_help();

int export_command(const Arguments& arguments);
std::string export_help();

int report_command(const Arguments& arguments);
std::string report_help();

int submit_command(const Arguments& arguments);
std::string submit_help();

int status_command(const Arguments& arguments);
std::string status_help();

int compare_command(const Arguments& arguments);
std::string compare_help();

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

int choose_mpi_command(const Arguments& arguments);
std::string choose_mpi_help();

int pin_gpu_command(const Arguments& arguments);
std::string pin_gpu_help();

}  // namespace stint
