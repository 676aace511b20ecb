#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "comm/communicator.hpp"

namespace stint {

/// This process's place in the job. Constructing it starts MPI unless that runs, and is
/// collective. The destructor does not communicate: call `finish` or `abort`.
class World {
 public:
  World();

  const Communicator& all() const { return all_; }
  /// The ranks that can share memory with this one.
  const Communicator& node() const { return node_; }
  int node_count() const { return node_count_; }

  /// Collective. A world of the first `count` ranks, and nothing on the others. Do not `finish` it.
  std::optional<World> first_ranks(int count) const;

  /// Collective. Waits for every rank, then ends MPI.
  void finish() const;
  /// Ends the whole job from one rank.
  [[noreturn]] void abort(ExitCode code) const;

 private:
  explicit World(Communicator all);

  Communicator all_;
  Communicator node_;
  int node_count_;
};

/// For a command that runs as one process, where ending MPI waits for no one.
struct SoloWorld {
  SoloWorld();
  ~SoloWorld();
  SoloWorld(const SoloWorld&) = delete;
  SoloWorld& operator=(const SoloWorld&) = delete;

  World world;
};

/// What the launcher's environment says about this process. Usable before MPI starts.
struct Launcher {
  /// Empty if the process was started by hand.
  std::string name;
  int rank = 0;
  int size = 1;

  static Launcher detect();
};

/// Throws InputError if the launcher started several ranks but MPI did not join them, as plain
/// `srun` does. Each would otherwise train alone, in one directory. Throws Error if mpirun is gone.
void check_one_world(const Launcher& launcher, int world_size);

/// The mpirun that was installed with the loaded MPI library, or else the one on PATH.
std::string matching_mpirun();

/// The start of a command that runs a program on `ranks` ranks of this machine.
std::vector<std::string> local_mpirun(int64_t ranks);

bool mpi_is_started();

/// These two describe the MPI library that is loaded, which need not be the build's.
std::string mpi_version();
std::filesystem::path mpi_library();

std::string host_name();

}  // namespace stint
