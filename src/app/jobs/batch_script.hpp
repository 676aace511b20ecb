#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stint {

/// The text of slurm/train.sbatch and of slurm/train-mpirun.sbatch, built into the program.
std::string_view srun_script();
std::string_view mpirun_script();

/// One word for bash, on one line, that means exactly `text`.
std::string shell_quote(std::string_view text);
std::string shell_words(const std::vector<std::string>& words);

/// Puts `lines` into a batch script, after its opening comments and #SBATCH lines.
std::string insert_after_header(std::string_view script, const std::string& lines);

/// Sorted numbers as `--array` takes them, such as "0-2,5".
std::string array_ranges(const std::vector<size_t>& tasks);

/// The value of the last `--name` or `-letter` among sbatch's options, however it is spelled.
std::optional<std::string> sbatch_option(const std::vector<std::string>& options,
                                         std::string_view name, char letter);

/// The words of a script's #SBATCH lines.
std::vector<std::string> script_options(std::string_view script);

/// Whether a value of `--nodes` lets Slurm choose the count.
bool is_node_range(const std::string& nodes);

}  // namespace stint
