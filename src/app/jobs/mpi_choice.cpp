#include "app/jobs/mpi_choice.hpp"

#include <algorithm>
#include <regex>

#include "base/text.hpp"
#include "comm/world.hpp"

namespace stint {

std::vector<std::string> mpi_plugins(const std::string& listing) {
  const std::regex name(R"(\b(pmix(_v\d+)?|pmi2|cray_shasta|none)\b)");
  std::vector<std::string> names;
  for (std::sregex_iterator found(listing.begin(), listing.end(), name), end; found != end; ++found)
    names.push_back(found->str());
  return names;
}

std::string choose_mpi(const std::string& listing) {
  const std::string library = mpi_library().string();
  // Slurm lists cray_shasta on any machine. Open MPI 5 speaks only PMIx, and MPICH as it is usually
  // built only PMI.
  std::vector<std::string> wanted{"pmi2"};
  if (mpi_version().starts_with("Open MPI")) wanted = {"pmix"};
  if (library.find("cray") != std::string::npos) wanted = {"cray_shasta", "pmi2"};
  const std::vector<std::string> offered = mpi_plugins(listing);
  for (const std::string& kind : wanted) {
    if (std::ranges::count(offered, kind) > 0) return kind;
    const auto versioned = std::ranges::find_if(
        offered, [&](const std::string& name) { return name.starts_with(kind); });
    if (versioned != offered.end()) return *versioned;
  }
  return "mpirun";
}

}  // namespace stint
