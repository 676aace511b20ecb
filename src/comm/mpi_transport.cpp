#include <algorithm>
#include <vector>

#include "mpi_handle.hpp"
#include "stint/base/phase.hpp"
#include "stint/comm/transport.hpp"

namespace stint {
namespace {

/// MPI counts elements in an int.
constexpr size_t kMostPerMessage = size_t{1} << 30U;

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(Communicator ranks) : ranks_(std::move(ranks)) {}

  int rank() const override { return ranks_.rank(); }
  int size() const override { return ranks_.size(); }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    const WaitingForRanks waiting;
    requests_.clear();
    for (const Transfer& receive : receives) post(MPI_Irecv, receive, "MPI_Irecv");
    for (const Transfer& send : sends) post(MPI_Isend, send, "MPI_Isend");
    check_mpi(
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE),
        "MPI_Waitall");
  }

  void all_gather(std::span<float> buffer) override {
    if (size() == 1) return;
    const WaitingForRanks waiting;
    const size_t shard = buffer.size() / size();
    if (shard > kMostPerMessage) throw Error("over 2^30 parameters per rank: use more ranks");
    check_mpi(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.data(),
                            static_cast<int>(shard), MPI_FLOAT, ranks_.handle().comm),
              "MPI_Allgather");
  }

 private:
  template <typename Call>
  void post(Call call, const Transfer& transfer, const char* name) {
    for (size_t first = 0; first < transfer.data.size(); first += kMostPerMessage) {
      const auto count = static_cast<int>(std::min(kMostPerMessage, transfer.data.size() - first));
      check_mpi(call(&transfer.data[first], count, MPI_FLOAT, transfer.peer, /*tag=*/0,
                     ranks_.handle().comm, &requests_.emplace_back()),
                name);
    }
  }

  Communicator ranks_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(const Communicator& ranks) {
  return std::make_unique<MpiTransport>(ranks);
}

}  // namespace stint
