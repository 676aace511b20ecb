#include "comm/world.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <regex>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "comm/mpi_handle.hpp"
#include "io/descriptor.hpp"
#include "io/subprocess.hpp"

namespace stint {
namespace {

/// Open MPI spends over a second probing for networks, which a job on one machine does not need.
/// Any choice of the user's stands.
void skip_network_probe_on_one_machine() {
#if defined(OMPI_MAJOR_VERSION)
  const int size = Launcher::detect().size;
  const bool alone = size == 1 && !environment("PMIX_RANK") && !environment("PMI_RANK");
  if (!alone && environment_integer("OMPI_COMM_WORLD_LOCAL_SIZE") != size) return;
  for (const char* choice : {"OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl"}) {
    if (environment(choice)) return;
  }
  set_environment("OMPI_MCA_pml", "ob1");
  set_environment("OMPI_MCA_btl",
                  mpi_version().starts_with("Open MPI v4") ? "self,vader" : "self,sm");
#endif
}

/// Open MPI 5 does not start without HOME, which a container or a job's environment may lack.
void ensure_home() {
  if (environment("HOME")) return;
  const passwd* user = ::getpwuid(::getuid());
  set_environment("HOME", user != nullptr ? user->pw_dir : "/");
}

Communicator start_mpi() {
  const WaitingForRanks waiting;
  ensure_home();
  skip_network_probe_on_one_machine();
  // `wait_for_all` does better.
  if (!environment("OMPI_MCA_mpi_yield_when_idle"))
    set_environment("OMPI_MCA_mpi_yield_when_idle", "0");
  auto all = std::make_shared<Communicator::Handle>(Communicator::Handle{MPI_COMM_WORLD});
  if (mpi_is_started()) {
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &all->comm), "MPI_Comm_dup");
  } else {
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  }
  check_mpi(MPI_Comm_set_errhandler(all->comm, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  return Communicator(all);
}

Communicator split_by_node(const Communicator& all) {
  const WaitingForRanks waiting;
  auto node = std::make_shared<Communicator::Handle>();
  check_mpi(MPI_Comm_split_type(all.handle().comm, MPI_COMM_TYPE_SHARED, all.rank(), MPI_INFO_NULL,
                                &node->comm),
            "MPI_Comm_split_type");
  return Communicator(node);
}

int count_nodes(const Communicator& all, const Communicator& node) {
  int count = node.is_root() ? 1 : 0;
  all_reduce(all, &count, 1, MPI_INT, MPI_SUM);
  return count;
}

/// The shell of `srun --pty bash` is one task of a step, and what is typed there is none. It would
/// wait for the other tasks, or refuse to train without them.
void leave_interactive_step() {
  if (!environment("SLURM_PTY_PORT") || environment("OMPI_COMM_WORLD_SIZE") ||
      environment("HYDI_CONTROL_FD") || environment("MPI_LOCALNRANKS") ||
      environment_integer("SLURM_TASK_PID") == ::getpid())
    return;
  // A script in the task's place has no job control, and may be meant to join the other tasks.
  if (::getpgrp() == ::getsid(0) && (environment("PMIX_RANK") || environment("PMI_RANK"))) return;
  for (const std::string& entry : current_environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    const bool is_of_step = name.starts_with("PMIX_") || name.starts_with("PMI_") ||
                            name.starts_with("SLURM_STEP") || name == "SLURM_PROCID";
    if (is_of_step && !name.starts_with("PMIX_MCA_")) ::unsetenv(name.c_str());
  }
}

/// A rank that finds no launcher makes a world of its own, and would train on with nobody to end
/// it.
bool launcher_is_gone() {
  const std::string address = environment("PMIX_SERVER_URI4").value_or("");
  const auto port = parse_integer(address.substr(address.rfind(':') + 1));
  if (!port || address.find("tcp4://127.0.0.1:") == std::string::npos) return false;
  // Only a port on which nobody listens can be bound.
  const Descriptor probe(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in place{
      AF_INET, htons(static_cast<uint16_t>(*port)), {htonl(INADDR_LOOPBACK)}, {}};
  return ::bind(probe.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0;
}

}  // namespace

World::World() : World(start_mpi()) {}

World::World(Communicator all)
    : all_(std::move(all)), node_(split_by_node(all_)), node_count_(count_nodes(all_, node_)) {}

std::optional<World> World::first_ranks(int count) const {
  auto first = std::make_shared<Communicator::Handle>();
  const WaitingForRanks waiting;
  check_mpi(MPI_Comm_split(all_.handle().comm, all_.rank() < count ? 0 : MPI_UNDEFINED, all_.rank(),
                           &first->comm),
            "MPI_Comm_split");
  if (all_.rank() >= count) return std::nullopt;
  return World(Communicator(first));
}

void World::finish() const {
  // The launcher kills the others as soon as one rank exits with an error, so none may leave early.
  all_.barrier();
  const WaitingForRanks waiting;
  check_mpi(MPI_Finalize(), "MPI_Finalize");
}

void World::abort(ExitCode code) const {
  if (all_.size() > 1) MPI_Abort(all_.handle().comm, static_cast<int>(code));
  std::_Exit(static_cast<int>(code));
}

SoloWorld::SoloWorld() {
  if (world.all().size() == 1) return;
  world.finish();
  throw InputError("this command runs as one process: start it without mpirun or srun");
}

SoloWorld::~SoloWorld() {
  failure_of([&] { world.finish(); });
}

Launcher Launcher::detect() {
  struct Variables {
    const char* launcher;
    const char* rank;
    const char* size;
  };
  static std::once_flag once;
  std::call_once(once, leave_interactive_step);
  // mpirun comes first: inside a Slurm job, its ranks inherit the variables of its daemons' step.
  constexpr std::array<Variables, 3> kKnown{{
      {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"mpiexec", "PMI_RANK", "PMI_SIZE"},
      {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  }};
  for (const auto& [launcher, rank, size] : kKnown) {
    if (const auto ranks = environment_integer(size))
      return {launcher, static_cast<int>(environment_integer(rank).value_or(0)),
              static_cast<int>(*ranks)};
  }
  return {};
}

void check_one_world(const Launcher& launcher, int world_size) {
  if (world_size == 1 && launcher.name == "mpirun" && launcher_is_gone())
    throw Error("mpirun has ended while this rank started", ExitCode::kRunAgain);
  if (launcher.size <= 1 || world_size > 1) return;
  throw InputError(fmt::format(
      "{} started {} tasks, but each is an MPI world of its own. {}", launcher.name, launcher.size,
      launcher.name == "srun"
          ? fmt::format(
                "Use `srun --mpi={}` (`srun --mpi=list` shows what this site has), or mpirun",
                mpi_version().starts_with("Open MPI") ? "pmix" : "pmi2")
          : fmt::format("Use the mpirun of the library that Stint has loaded: {} in {}",
                        mpi_version(), mpi_library().string())));
}

std::string matching_mpirun() {
  const std::filesystem::path folder = mpi_library().parent_path();
  for (const char* way : {"../bin/mpirun", "../../bin/mpirun", "../bin/mpiexec"}) {
    const std::filesystem::path launcher = (folder / way).lexically_normal();
    if (::access(launcher.c_str(), X_OK) == 0) return launcher;
  }
  return "mpirun";
}

std::vector<std::string> local_mpirun(int64_t ranks) {
  ensure_home();
  std::vector<std::string> words{matching_mpirun(), "-n", std::to_string(ranks)};
#if defined(OMPI_MAJOR_VERSION)
  // Unbound, so that ranks can use several cores, and two runs do not both take the first ones.
  words.insert(words.end(), {"--oversubscribe", "--bind-to", "none"});
  // In a Slurm job it would spread the ranks over the job's nodes.
  for (const char* name : {"PRTE_MCA_ras", "PRTE_MCA_plm", "OMPI_MCA_ras", "OMPI_MCA_plm"}) {
    if (environment("SLURM_JOB_ID")) set_environment(name, "^slurm");
  }
  // As in a container. The ranks get no right that this process lacks.
  if (::geteuid() == 0) words.emplace_back("--allow-run-as-root");
#else
  words.insert(words.end(), {"-launcher", "fork", "-hosts", "localhost"});
#endif
  return words;
}

bool mpi_is_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string line = split(split(text.data(), '\n').front(), ',').front();
  // MPICH has "MPICH Version:", and then blanks.
  return std::regex_replace(line, std::regex(R"( Version:\s+)"), " ");
}

std::filesystem::path mpi_library() {
  // Not MPI_Init, which a profiler may wrap.
  Dl_info home{};
  ::dladdr(reinterpret_cast<void*>(&PMPI_Init), &home);
  return std::filesystem::weakly_canonical(home.dli_fname);
}

std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

}  // namespace stint
