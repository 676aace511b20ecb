#include "app/selftest/selftest.hpp"

#include <fmt/format.h>

#include <random>

#include "app/selftest/checks.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "comm/gpu_choice.hpp"
#include "device/cpu.hpp"
#include "run/run_directory.hpp"

namespace stint {
namespace {

constexpr const char* kOtherFileSystem =
    "Put --run-dir on a writable POSIX file system that all nodes share";

class Selftest {
 public:
  Selftest(const World& world, const TrainConfig& config)
      : world_(world), ranks_(world.all()), config_(config) {}

  bool run() {
    const bool has_devices = check_devices();
    const bool has_folder = check_files();
    if (has_devices && has_folder) {
      check("promise",
            "Mend any failure above. If there is none, report this one with `stint --version`",
            [&] { return checks::promise(world_, folder_, config_.device); });
    } else {
      skip("promise");
    }
    ranks_.barrier();
    if (ranks_.is_root()) failure_of([&] { clean_up(); });
    return all_hold_;
  }

 private:
  static void print(const char* verdict, const char* name, const std::string& text) {
    fmt::print("{:<6}{:<11}{}\n", verdict, name, text);
    std::fflush(stdout);
  }

  /// `cure` is empty where the errors name their own.
  bool check(const char* name, const std::string& cure, const std::function<std::string()>& work) {
    const Phase phase(name);
    const auto print_failure = [&](const std::exception& error) {
      print("FAIL", name, error.what() + (cure.empty() ? "" : ". " + cure));
    };
    try {
      const std::string found = work();
      if (ranks_.is_root()) print("ok", name, found);
      return true;
    } catch (const AgreedError& error) {
      if (ranks_.is_root()) print_failure(error);
      return all_hold_ = false;
    } catch (const std::exception& error) {
      // The other ranks do not know of it, so none can go on.
      print_failure(error);
      world_.abort(ExitCode::kFailure);
    }
  }

  void skip(const char* name) const {
    if (ranks_.is_root()) print("skip", name, "it needs a check that has failed");
  }

  /// Returns whether the devices could be opened.
  bool check_devices() {
    std::unique_ptr<Transport> transport;
    check("ranks", "", [&] {
      try {
        transport = open_transport(world_, config_.device);
      } catch (const MissingGpu& missing) {
        throw AgreedError(
            fmt::format("{}. Ask for one GPU per rank, as with --gres", missing.what()));
      }
      return checks::ranks(world_, *transport);
    });
    if (!transport) {
      for (const char* name : {"matmul", "kernels", "exchange"}) skip(name);
      return false;
    }
    Device& device = transport->device();
    flush_denormals();
    check("matmul",
          fmt::format("Unset {}. If it is not set, keep jobs off that node",
                      device.is_gpu() ? "NVIDIA_TF32_OVERRIDE" : "ONEDNN_DEFAULT_FPMATH_MODE"),
          [&] { return checks::matmul(world_, device); });
    check("kernels",
          "Build Stint without flags such as -ffast-math. If it has none, keep jobs off that node",
          [&] { return checks::kernels(ranks_, device); });
    check(
        "exchange",
        fmt::format("Do not train on these nodes until their network is mended; {} shows the path",
                    device.is_gpu() ? "NCCL_DEBUG=INFO" : "OMPI_MCA_pml_base_verbose=10"),
        [&] { return checks::exchange(ranks_, *transport); });
    transport->close();
    return true;
  }

  /// Returns whether a run can be kept there.
  bool check_files() {
    bool usable = check("directory", kOtherFileSystem, [&] {
      folder_ = ranks_.from_root([&] { return make_folder(); });
      return checks::shared_folder(world_, folder_);
    });
    const bool shared = usable;
    for (const auto& [name, work] : {std::pair{"sync", &checks::sync},
                                     {"rename", &checks::rename},
                                     {"link", &checks::link},
                                     {"lock", &checks::lock}}) {
      if (shared) {
        usable &= check(name, kOtherFileSystem, [&] { return work(world_, folder_); });
      } else {
        skip(name);
      }
    }
    return usable;
  }

  std::string make_folder() {
    check_run_directory_path(files_, config_.run_dir);
    const Path folder =
        Path(config_.run_dir) / fmt::format(".selftest-{:08x}", std::random_device()());
    for (Path missing = folder; !files_.exists(missing); missing = missing.parent_path())
      made_.push_back(missing);
    files_.make_directories(folder);
    return folder;
  }

  /// A folder above its own stays if another job has begun to use it.
  void clean_up() const {
    if (!folder_.empty()) files_.remove_tree(folder_);
    for (const Path& folder : made_) files_.remove(folder);
  }

  const World& world_;
  const Communicator& ranks_;
  const TrainConfig& config_;
  FileSystem& files_ = posix_file_system();
  Path folder_;
  /// On rank 0, from the innermost.
  std::vector<Path> made_;
  bool all_hold_ = true;
};

}  // namespace

ExitCode selftest(const World& world, const TrainConfig& config) {
  log::silence();
  return Selftest(world, config).run() ? ExitCode::kFinished : ExitCode::kFailure;
}

}  // namespace stint
