#include <fmt/format.h>
#include <nccl.h>

#include <cstring>
#include <thread>

#include "stint/base/link.hpp"
#include "stint/base/phase.hpp"
#include "stint/comm/transport.hpp"

namespace stint {
namespace {

std::optional<Error> error_of(ncclResult_t status) {
  if (status == ncclSuccess || status == ncclInProgress) return std::nullopt;
  const std::string_view detail = ncclGetLastError(nullptr);
  // A lost rank, link or GPU is the cluster's failure, not the run's.
  const bool misuse = status == ncclInvalidArgument || status == ncclInvalidUsage;
  return Error(fmt::format("NCCL failed: {}{}{}", ncclGetErrorString(status),
                           detail.empty() ? "" : ": ", detail),
               misuse ? ExitCode::kFailure : ExitCode::kRunAgain);
}

void check(ncclResult_t status) {
  if (const auto error = error_of(status)) throw Error(*error);
}

/// The communicator does not block, so that the watchdog can abort it at any point. In return, a
/// call may still be putting its work on the stream when it returns, and nothing may follow it
/// until that is done.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const Communicator& ranks, std::unique_ptr<Device> gpu)
      : Transport(ranks),
        gpu_(std::move(gpu)),
        stream_(static_cast<cudaStream_t>(gpu_->native(Stream::kExchange))) {}

  ~NcclTransport() override { NcclTransport::abort(); }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  void connect() {
    const Phase phase("starting NCCL");
    ncclUniqueId id{};
    const std::string shared = ranks().from_root([&] {
      check(ncclGetUniqueId(&id));
      return std::string(id.internal, sizeof id.internal);
    });
    std::memcpy(id.internal, shared.data(), sizeof id.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    {
      const std::scoped_lock lock(link_.mutex);
      check(ncclCommInitRankConfig(&comm_, size(), id, rank(), &config));
      link_.failure = [this] { return error_of(state()); };
      link_.abort = [this] { ncclCommAbort(comm_); };
    }
    wait_until_issued();
  }

  Device& device() const override { return *gpu_; }

  void start_exchange(std::span<const Transfer> sends,
                      std::span<const Transfer> receives) override {
    start([&] {
      for (const auto& [peer, data] : sends)
        check(ncclSend(data.data(), data.size(), ncclFloat, peer, comm_, stream_));
      for (const auto& [peer, data] : receives)
        check(ncclRecv(data.data(), data.size(), ncclFloat, peer, comm_, stream_));
    });
  }

  void start_reduce_scatter(std::span<float> buffer) override {
    const size_t piece = buffer.size() / size();
    start([&] {
      check(ncclReduceScatter(buffer.data(), buffer.data() + (rank() * piece), piece, ncclFloat,
                              ncclSum, comm_, stream_));
    });
  }

  void finish() override { gpu_->order(Stream::kExchange, Stream::kCompute); }

  void all_gather(std::span<float> buffer) override {
    const size_t piece = buffer.size() / size();
    start([&] {
      check(ncclAllGather(buffer.data() + (rank() * piece), buffer.data(), piece, ncclFloat, comm_,
                          stream_));
    });
    finish();
  }

  void merge(std::span<uint64_t> words) override {
    start([&] {
      check(ncclAllReduce(words.data(), words.data(), words.size(), ncclUint64, ncclSum, comm_,
                          stream_));
    });
    finish();
  }

  void close() override {
    const Phase phase("ending NCCL");
    gpu_->synchronise();
    {
      // From here on, a rank that goes away is no failure.
      const std::scoped_lock lock(link_.mutex);
      check(state());
      link_.failure = nullptr;
    }
    ranks().barrier();
    locked([&] { check(ncclCommFinalize(comm_)); });
    wait_until_issued();
    release(ncclCommDestroy);
  }

  void abort() override { release(ncclCommAbort); }

 private:
  template <typename Calls>
  void locked(Calls calls) {
    const std::scoped_lock lock(link_.mutex);
    if (comm_ == nullptr) throw Error("NCCL has ended");
    calls();
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = ncclCommGetAsyncError(comm_, &state);
    return status == ncclSuccess ? state : status;
  }

  /// This waits for other ranks' hosts only when it first connects to them, and never for the GPU.
  void wait_until_issued() {
    const WaitingForRanks waiting;
    for (ncclResult_t status = ncclInProgress;; std::this_thread::yield()) {
      link_.stay_if_cut();
      locked([&] { status = state(); });
      check(status);
      if (status == ncclSuccess) return;
    }
  }

  template <typename Calls>
  void start(Calls calls) {
    gpu_->order(Stream::kCompute, Stream::kExchange);
    locked([&] {
      check(ncclGroupStart());
      const std::exception_ptr failure = failure_of(calls);
      const ncclResult_t status = ncclGroupEnd();
      if (failure) std::rethrow_exception(failure);
      check(status);
    });
    wait_until_issued();
  }

  void release(ncclResult_t (*end)(ncclComm_t)) {
    const std::scoped_lock lock(link_.mutex);
    link_.failure = nullptr;
    link_.abort = nullptr;
    if (comm_ != nullptr) end(std::exchange(comm_, nullptr));
  }

  std::unique_ptr<Device> gpu_;
  cudaStream_t stream_;
  Link& link_ = rank_link();
  ncclComm_t comm_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const Communicator& ranks,
                                               std::unique_ptr<Device> gpu) {
  auto transport = std::make_unique<NcclTransport>(ranks, std::move(gpu));
  transport->connect();
  return transport;
}

std::string nccl_version() {
  int code = 0;
  ncclGetVersion(&code);
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace stint
