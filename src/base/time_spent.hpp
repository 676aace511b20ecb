#pragma once

#include <array>
#include <memory>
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
class ScopedTimer {
 public:
  explicit ScopedTimer(Activity activity);
  ~ScopedTimer();
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;

 private:
  Activity outer_;
};

/// A clock that divides time among the activities.
class Timeline {
 public:
  virtual ~Timeline() = default;

  /// Books the time since the last mark.
  virtual void mark(Activity ended) noexcept = 0;
  /// What has been booked since the last call.
  virtual TimeSpent take() = 0;
};

/// Makes the calling thread's scopes use this timeline until the end of the scope. Null keeps the
/// host's clock.
class TimelineScope {
 public:
  explicit TimelineScope(std::unique_ptr<Timeline> timeline);
  ~TimelineScope();
  TimelineScope(const TimelineScope&) = delete;
  TimelineScope& operator=(const TimelineScope&) = delete;

 private:
  std::unique_ptr<Timeline> timeline_;
};

/// The calling thread's time since the last call.
TimeSpent take_time_spent();

}  // namespace stint
