#include <fmt/format.h>

#include <cstring>

#include "base/link.hpp"
#include "base/phase.hpp"
#include "comm/nccl_library.hpp"
#include "comm/transport.hpp"

namespace stint {
namespace {

/// The communicator is a blocking one, since the other kind starts a thread for each group of
/// calls. Its calls wait for other ranks' hosts only when they first connect, and never for the
/// GPU. If one hangs there, the watchdog ends the process without an abort.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const Communicator& ranks, std::unique_ptr<Device> gpu, bool peers_hidden)
      : Transport(ranks),
        gpu_(std::move(gpu)),
        stream_(static_cast<cudaStream_t>(gpu_->native(Stream::kExchange))),
        peers_hidden_(peers_hidden) {}

  ~NcclTransport() override { NcclTransport::abort(); }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  void connect() {
    const Phase phase("starting NCCL");
    ncclUniqueId id{};
    const std::string shared = ranks().from_root([&] {
      check(nccl_.get_unique_id(&id));
      return std::string(id.internal, sizeof id.internal);
    });
    std::memcpy(id.internal, shared.data(), sizeof id.internal);
    const WaitingForRanks waiting;
    ncclComm_t made = nullptr;
    check(nccl_.comm_init_rank(&made, size(), id, rank()));
    const std::scoped_lock lock(link_.mutex);
    comm_ = made;
    link_.failure = [this] { return error_of(state()); };
    link_.abort = [this] { nccl_.comm_abort(comm_); };
  }

  Device& device() const override { return *gpu_; }
  std::string name() const override { return "NCCL " + nccl_version(); }

  void start_exchange(std::span<const Transfer> sends,
                      std::span<const Transfer> receives) override {
    start([&] {
      for (const auto& [peer, data] : sends)
        check(nccl_.send(data.data(), data.size(), ncclFloat, peer, comm_, stream_));
      for (const auto& [peer, data] : receives)
        check(nccl_.recv(data.data(), data.size(), ncclFloat, peer, comm_, stream_));
    });
  }

  void start_reduce_scatter(std::span<float> buffer) override {
    const size_t piece = buffer.size() / size();
    start([&] {
      check(nccl_.reduce_scatter(buffer.data(), buffer.data() + (rank() * piece), piece, ncclFloat,
                                 ncclSum, comm_, stream_));
    });
  }

  void finish() override { gpu_->order(Stream::kExchange, Stream::kCompute); }

  void all_gather(std::span<float> buffer) override {
    start([&] { add_all_gather(buffer); });
    finish();
  }

  void gather_shards(const Sharding& sharding, std::span<float> flat) override {
    start([&] {
      for (int64_t i = 0; i < sharding.buckets(); ++i)
        add_all_gather(part_of(flat, sharding.bucket(i)));
    });
    finish();
  }

  void merge(std::span<uint64_t> words) override {
    start([&] {
      check(nccl_.all_reduce(words.data(), words.data(), words.size(), ncclUint64, ncclSum, comm_,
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
    const WaitingForRanks waiting;
    release(nccl_.comm_destroy);
  }

  void abort() override { release(nccl_.comm_abort); }

 private:
  std::optional<Error> error_of(ncclResult_t status) const {
    if (status == ncclSuccess) return std::nullopt;
    const std::string_view detail = nccl_.get_last_error(nullptr);
    const std::string message = fmt::format("NCCL failed: {}{}{}", nccl_.get_error_string(status),
                                            detail.empty() ? "" : ": ", detail);
    if (peers_hidden_ && detail.find("invalid device ordinal") != std::string_view::npos) {
      return InputError(
          message +
          ". Each rank sees only its own GPU, as under --gpus-per-task, and NCCL must "
          "see all of the node's: give srun --gpu-bind=none");
    }
    // A lost rank, link or GPU is the cluster's failure, not the run's.
    const bool misuse = status == ncclInvalidArgument || status == ncclInvalidUsage;
    return Error(message, misuse ? ExitCode::kFailure : ExitCode::kRunAgain);
  }

  void check(ncclResult_t status) const {
    if (const auto error = error_of(status)) throw Error(*error);
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = nccl_.comm_get_async_error(comm_, &state);
    return status == ncclSuccess ? state : status;
  }

  void add_all_gather(std::span<float> buffer) const {
    const size_t piece = buffer.size() / size();
    check(nccl_.all_gather(buffer.data() + (rank() * piece), buffer.data(), piece, ncclFloat, comm_,
                           stream_));
  }

  /// Issues the calls as one group, after the work that the compute stream has.
  template <typename Calls>
  void start(Calls calls) {
    gpu_->order(Stream::kCompute, Stream::kExchange);
    const WaitingForRanks waiting;
    link_.stay_if_cut();
    const std::scoped_lock lock(link_.mutex);
    if (comm_ == nullptr) throw Error("NCCL has ended");
    check(nccl_.group_start());
    const std::exception_ptr failure = failure_of(calls);
    const ncclResult_t status = nccl_.group_end();
    if (failure) std::rethrow_exception(failure);
    check(status);
  }

  void release(ncclResult_t (*end)(ncclComm_t)) {
    const std::scoped_lock lock(link_.mutex);
    link_.failure = nullptr;
    link_.abort = nullptr;
    if (comm_ != nullptr) end(std::exchange(comm_, nullptr));
  }

  const Nccl& nccl_ = nccl();
  std::unique_ptr<Device> gpu_;
  cudaStream_t stream_;
  bool peers_hidden_;
  Link& link_ = rank_link();
  ncclComm_t comm_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const Communicator& ranks,
                                               std::unique_ptr<Device> gpu, bool peers_hidden) {
  ranks.agree(nccl);
  auto transport = std::make_unique<NcclTransport>(ranks, std::move(gpu), peers_hidden);
  transport->connect();
  return transport;
}

std::string nccl_version() {
  int code = 0;
  if (failure_of([&] { nccl().get_version(&code); })) return "";
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace stint
