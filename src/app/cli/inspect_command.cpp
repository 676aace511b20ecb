#include <fmt/format.h>

#include "app/cli/train_flags.hpp"
#include "base/text.hpp"
#include "preempt/signals.hpp"
#include "run/plan.hpp"
#include "sources/discovery.hpp"

namespace stint {

std::string inspect_help() {
  return R"(Usage: stint inspect PATH [train flags]

Shows the HDF5 datasets, images or tokens in a file, folder, glob or brace range, and says how
`stint train` would read them under these flags, such as --input, --target, --loss,
--window, --transforms and --memory-budget.
)";
}

int inspect_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.empty() || arguments[0].starts_with('-'))
    throw InputError("give a path: stint inspect PATH");
  Arguments flags = arguments;
  flags.insert(flags.begin(), "--data-path");
  const TrainConfig config = parse_flags(flags, {}).train.build();
  const DataRequest run = data_request({config}, cpu_device());
  SideRequest request = SideRequest::of(run, find_data_files({config.data.path}, config.data));
  request.first_rows.reset();
  const Format& format = *request.files.format;
  const SoloWorld solo;
  if (!config.data.target_path.empty())
    request.target_files = find_data_files({config.data.target_path});
  if (DataFiles rest = without_files(solo.world.all(), request.files, request.target_files.paths);
      !rest.paths.empty())
    request.files = std::move(rest);
  if (format.inspect != nullptr) {
    format.inspect(solo.world, request);
  } else {
    const DataSide side = index_side(solo.world, request);
    fmt::print("{}\n", counted(side.rows, "row"));
    for (const Field& field : side.schema.fields)
      fmt::print("{}: {}\n", field.name, field.spec.text());
    for (const std::string& note : side.notes) fmt::print("{}\n", note);
  }
  return 0;
}

}  // namespace stint
