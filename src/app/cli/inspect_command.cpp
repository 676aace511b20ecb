#include <fmt/format.h>

#include "app/cli/train_flags.hpp"
#include "base/text.hpp"
#include "preempt/signals.hpp"
#include "sources/discovery.hpp"

namespace stint {

std::string inspect_help() {
  return R"(Usage: stint inspect PATH [train flags]

Shows the HDF5 datasets or the images in a file, folder, glob or brace range, and says how
`stint train` would read them under these flags, such as --input, --target, --loss,
--transforms and --memory-budget.
)";
}

int inspect_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.empty() || arguments[0].starts_with('-'))
    throw InputError("give a path: stint inspect PATH");
  Arguments flags = arguments;
  flags.insert(flags.begin(), "--data-path");
  const TrainConfig config = parse_flags(flags, {}).train.build();
  const DataRequest run{config.data, objective_of(config.loss).targets, config.lanes()};
  SideRequest request = SideRequest::of(run, find_data_files({config.data.path}));
  request.first_rows.reset();
  const Format& format = *request.files.format;
  const SoloWorld solo;
  if (format.inspect != nullptr) {
    format.inspect(solo.world, request);
  } else {
    const DataSide side = format.index(solo.world, request);
    fmt::print("{}\n", counted(side.rows, "row"));
    for (const Field& field : side.schema.fields)
      fmt::print("{}: {}\n", field.name, field.spec.text());
  }
  return 0;
}

}  // namespace stint
