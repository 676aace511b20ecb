#include "comm/transport.hpp"

namespace stint {

std::unique_ptr<Transport> make_nccl_transport(const Communicator& /*ranks*/,
                                               std::unique_ptr<Device> /*gpu*/,
                                               bool /*peers_hidden*/) {
  throw InputError("this stint was built without NCCL");
}

std::string nccl_version() { return ""; }

}  // namespace stint
