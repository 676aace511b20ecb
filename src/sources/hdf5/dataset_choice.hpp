#pragma once

#include <string>
#include <vector>

#include "sources/common/format.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {

struct ChosenDatasets {
  std::vector<ArrayInfo> inputs;
  ArrayInfo target;
};

/// Chooses the names and the sample axes by the first file, and by the first of `--target-path`.
/// Under "auto", samples are on the first axis unless the two datasets agree in length only on
/// another. For a model's own loss, a file's only dataset is both. With no targets, the inputs
/// stand in. Throws InputError, with the flags to give, unless one answer stands out.
ChosenDatasets choose_datasets(const SideRequest& request, const std::string& sample_axis);

/// Throws InputError if netCDF's coordinates show that an axis of the two runs in different orders.
void check_coordinates(const Path& file, const std::string& input, const Path& target_file,
                       const std::string& target);

}  // namespace stint
