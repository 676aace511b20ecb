#include "stint/comm/gpu_choice.hpp"

#include <fmt/format.h>

#include <map>

namespace stint {

int choose_gpu(const Communicator& all, const Communicator& node,
               const std::vector<std::string>& visible) {
  all.agree([&] {
    if (visible.empty()) throw InputError("no GPU is visible");
  });
  const int place = node.rank() % static_cast<int>(visible.size());
  const std::vector<std::string> chosen = all.gather(visible[place]);
  all.on_root([&] {
    std::map<std::string, size_t> users;
    for (size_t rank = 0; rank < chosen.size(); ++rank) {
      const auto [user, is_first] = users.emplace(chosen[rank], rank);
      if (is_first) continue;
      throw InputError(fmt::format("ranks {} and {} would share the GPU {}: start one rank per GPU",
                                   user->second, rank, chosen[rank]));
    }
  });
  return place;
}

}  // namespace stint
