#pragma once

#include <array>
#include <string_view>

namespace stint {

enum class Activity { kData, kCompute, kExchange, kUpdate, kSaving, kOther };

/// In the same order.
inline constexpr std::array<std::string_view, 6> kActivityNames{"data",   "compute", "exchange",
                                                                "update", "saving",  "other"};

/// Seconds, by activity.
using TimeSpent = std::array<double, kActivityNames.size()>;

/// Books the calling thread's time to an activity until the end of the scope, less any inner
/// scope's.
class Spending {
 public:
  explicit Spending(Activity activity);
  ~Spending();
  Spending(const Spending&) = delete;
  Spending& operator=(const Spending&) = delete;

 private:
  Activity outer_;
};

/// The calling thread's time since the last call.
TimeSpent take_time_spent();

}  // namespace stint
