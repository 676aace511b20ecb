#include "comm/communicator.hpp"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "base/background.hpp"
#include "comm/mpi_handle.hpp"

namespace stint {

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  // A lost rank or link is the cluster's failure, not the run's.
  throw Error(fmt::format("{} failed: {}", call, text.data()), ExitCode::kRunAgain);
}

void all_reduce(const Communicator& ranks, void* values, int count, MPI_Datatype type, MPI_Op op) {
  complete("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, values, count, type, op,
           ranks.handle().comm);
}

Communicator::Communicator(std::shared_ptr<const Handle> handle) : handle_(std::move(handle)) {
  check_mpi(MPI_Comm_rank(handle_->comm, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(handle_->comm, &size_), "MPI_Comm_size");
}

void Communicator::barrier() const { complete("MPI_Ibarrier", MPI_Ibarrier, handle_->comm); }

std::string Communicator::broadcast(std::string text, int root) const {
  int length = static_cast<int>(text.size());
  complete("MPI_Ibcast", MPI_Ibcast, &length, 1, MPI_INT, root, handle_->comm);
  text.resize(length);
  complete("MPI_Ibcast", MPI_Ibcast, text.data(), length, MPI_CHAR, root, handle_->comm);
  return text;
}

std::vector<std::string> Communicator::gather(const std::string& text) const {
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(is_root() ? size_ : 0);
  complete("MPI_Igather", MPI_Igather, &length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0,
           handle_->comm);
  std::vector<int> offsets(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), 0);
  std::string joined(std::reduce(lengths.begin(), lengths.end()), '\0');
  complete("MPI_Igatherv", MPI_Igatherv, text.data(), length, MPI_CHAR, joined.data(),
           lengths.data(), offsets.data(), MPI_CHAR, 0, handle_->comm);
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i)
    texts.push_back(joined.substr(offsets[i], lengths[i]));
  return texts;
}

std::string Communicator::join(const std::string& text) const {
  std::string all;
  for (const std::string& part : gather(text)) all += part;
  return broadcast(std::move(all));
}

void Communicator::collect(std::string_view text,
                           const std::function<void(int, std::string_view)>& take) const {
  // A piece that is not full is the last. The tag keeps them apart from a transport's messages.
  constexpr int kPiece = 1 << 26;
  constexpr int kTag = 1;
  const WaitingForRanks waiting;
  for (int length = kPiece; !is_root() && length == kPiece; text.remove_prefix(length)) {
    length = static_cast<int>(std::min<size_t>(kPiece, text.size()));
    check_mpi(MPI_Ssend(text.data(), length, MPI_CHAR, 0, kTag, handle_->comm), "MPI_Ssend");
  }
  if (!is_root()) return;
  take(0, text);
  for (int rank = 1; rank < size_; ++rank) {
    std::string received;
    for (int length = kPiece; length == kPiece;) {
      MPI_Status status;
      check_mpi(MPI_Probe(rank, kTag, handle_->comm, &status), "MPI_Probe");
      MPI_Get_count(&status, MPI_CHAR, &length);
      received.resize(received.size() + length);
      check_mpi(MPI_Recv(&received[received.size() - length], length, MPI_CHAR, rank, kTag,
                         handle_->comm, MPI_STATUS_IGNORE),
                "MPI_Recv");
    }
    take(rank, received);
  }
}

void Communicator::merge_bits(std::span<uint64_t> words) const {
  if (size_ == 1) {
    // A collective of one never lets the library run, and so it would not notice that its launcher
    // has died: the rank would train on as an orphan, and keep the lock.
    int arrived = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, handle_->comm, &arrived, MPI_STATUS_IGNORE);
  }
  all_reduce(*this, words.data(), static_cast<int>(words.size()), MPI_UINT64_T, MPI_BOR);
}

bool Communicator::any(bool flag) const { return min(flag ? 0 : 1) == 0; }

int64_t Communicator::min(int64_t value) const {
  all_reduce(*this, &value, 1, MPI_INT64_T, MPI_MIN);
  return value;
}

void Communicator::agree(const std::function<void()>& work) const { agree_on(failure_of(work)); }

void Communicator::agree_patiently(const std::function<void()>& work) const {
  std::future<void> running = run_watched(phases().main.phase, work);
  while (any(!is_done(running, kPatientWait))) continue;
  agree([&] { running.get(); });
}

void Communicator::on_root(const std::function<void()>& work) const {
  agree([&] {
    if (is_root()) work();
  });
}

std::string Communicator::from_root(const std::function<std::string()>& work) const {
  std::string result;
  on_root([&] { result = work(); });
  return broadcast(std::move(result));
}

void Communicator::agree_on(const std::exception_ptr& failure) const {
  const auto first = static_cast<int>(min(failure ? rank_ : size_));
  if (first == size_) return;
  std::string report;  // The exit code in one byte, then the message.
  if (rank_ == first) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      report = static_cast<char>(exit_code_of(error)) + std::string(error.what());
    }
    if (!is_root()) report += fmt::format(" (on rank {})", rank_);
  }
  report = broadcast(std::move(report), first);
  throw AgreedError(report.substr(1), static_cast<ExitCode>(report.front()));
}

}  // namespace stint
