#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "app/cli/commands.hpp"
#include "run/sweep.hpp"

namespace stint {

/// A flag of one command that is not a setting of the run.
struct OwnFlag {
  std::string name;
  /// Empty for a switch.
  std::string placeholder;
  std::string help;
};

struct ParsedFlags {
  TrainFlags train;
  std::map<std::string, std::string> own;

  std::optional<std::string> text(const std::string& name) const;
  std::optional<int64_t> integer(const std::string& name, int64_t least) const;
};

/// SCRIPT.py is the first such word that is no setting's value. All after it are the script's.
Arguments::const_iterator find_script(const Arguments& arguments);

/// Whether these arguments of `train` or `submit` are for a Python script, which needs no libtorch.
bool names_script(const Arguments& arguments);

/// Reads the flags of `train` together with a command's own. Throws InputError.
ParsedFlags parse_flags(const Arguments& arguments, const std::vector<OwnFlag>& own);

/// `own` alone, or followed by the flags of `train`.
std::string flags_help(const std::string& command, const std::string& usage,
                       const std::string& summary, const std::vector<OwnFlag>& own,
                       bool with_train_flags);

/// The flags of `train` as Markdown tables, one for each group.
std::string train_flag_tables();

/// The run that `stint train` means by these arguments, which may be one run of a sweep.
TrainConfig read_train_config(const Arguments& arguments);

}  // namespace stint
