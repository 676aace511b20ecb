#include "stint/comm/transport.hpp"

namespace stint {
namespace {

class LoneTransport final : public Transport {
 public:
  LoneTransport(const Communicator& rank, std::unique_ptr<Device> gpu)
      : Transport(rank), gpu_(std::move(gpu)) {}

  Device& device() const override { return *gpu_; }
  std::string name() const override { return "no transport"; }

  void start_exchange(std::span<const Transfer> /*sends*/,
                      std::span<const Transfer> /*receives*/) override {}
  void start_reduce_scatter(std::span<float> /*buffer*/) override {}
  void finish() override {}
  void all_gather(std::span<float> /*buffer*/) override {}
  void merge(std::span<uint64_t> /*words*/) override {}

 private:
  std::unique_ptr<Device> gpu_;
};

}  // namespace

std::unique_ptr<Transport> make_lone_transport(const Communicator& rank,
                                               std::unique_ptr<Device> gpu) {
  return std::make_unique<LoneTransport>(rank, std::move(gpu));
}

}  // namespace stint
