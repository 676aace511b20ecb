#include <algorithm>
#include <vector>

#include "base/phase.hpp"
#include "comm/mpi_handle.hpp"
#include "comm/transport.hpp"
#include "comm/world.hpp"

namespace stint {
namespace {

/// MPI counts elements in an int.
int count_of(size_t elements) {
  if (elements > size_t{1} << 30U)
    throw Error("over 2^30 numbers in a message: lower --bucket-size");
  return static_cast<int>(elements);
}

class MpiTransport final : public Transport {
 public:
  using Transport::Transport;

  Device& device() const override { return cpu_device(); }
  std::string name() const override { return mpi_version(); }

  void start_exchange(std::span<const Transfer> sends,
                      std::span<const Transfer> receives) override {
    for (const Transfer& receive : receives) post(MPI_Irecv, receive, "MPI_Irecv");
    for (const Transfer& send : sends) post(MPI_Isend, send, "MPI_Isend");
    // The library moves data only while it is being called.
    int done = 0;
    check_mpi(MPI_Testall(count_of(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE),
              "MPI_Testall");
  }

  /// It blocks, because MPI libraries tune this call and not its non-blocking form.
  void start_reduce_scatter(std::span<float> buffer) override {
    if (size() == 1) return;
    const WaitingForRanks waiting;
    // In place, the result would land on the first piece.
    piece_.resize(buffer.size() / size());
    check_mpi(MPI_Reduce_scatter_block(buffer.data(), piece_.data(), count_of(piece_.size()),
                                       MPI_FLOAT, MPI_SUM, comm()),
              "MPI_Reduce_scatter_block");
    std::ranges::copy(piece_, &buffer[rank() * piece_.size()]);
  }

  void finish() override {
    wait_for_all(requests_, "the exchange");
    requests_.clear();
  }

  void all_gather(std::span<float> buffer) override {
    if (size() == 1) return;
    complete("MPI_Iallgather", MPI_Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.data(),
             count_of(buffer.size() / size()), MPI_FLOAT, comm());
  }

  void merge(std::span<uint64_t> words) override {
    all_reduce(ranks(), words.data(), count_of(words.size()), MPI_UINT64_T, MPI_SUM);
  }

 private:
  MPI_Comm comm() const { return ranks().handle().comm; }

  template <typename Call>
  void post(Call call, const Transfer& transfer, const char* name) {
    check_mpi(call(transfer.data.data(), count_of(transfer.data.size()), MPI_FLOAT, transfer.peer,
                   /*tag=*/0, comm(), &requests_.emplace_back()),
              name);
  }

  std::vector<MPI_Request> requests_;
  std::vector<float> piece_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(const Communicator& ranks) {
  return std::make_unique<MpiTransport>(ranks);
}

}  // namespace stint
