#include "base/time_spent.hpp"

#include <utility>

#include "base/clock.hpp"

namespace stint {
namespace {

class HostTimeline final : public Timeline {
 public:
  void mark(Activity ended) noexcept override {
    spent_[static_cast<size_t>(ended)] += stopwatch_.lap();
  }

  TimeSpent take() override { return std::exchange(spent_, {}); }

 private:
  TimeSpent spent_{};
  Stopwatch stopwatch_;
};

struct Account {
  /// Returns the activity that has ended.
  Activity turn_to(Activity next) {
    timeline->mark(current);
    return std::exchange(current, next);
  }

  HostTimeline host;
  Timeline* timeline = &host;
  Activity current = Activity::kOther;
};

thread_local Account account;

}  // namespace

ScopedTimer::ScopedTimer(Activity activity) : outer_(account.turn_to(activity)) {}

ScopedTimer::~ScopedTimer() { account.turn_to(outer_); }

TimelineScope::TimelineScope(std::unique_ptr<Timeline> timeline) : timeline_(std::move(timeline)) {
  if (timeline_) account.timeline = timeline_.get();
}

TimelineScope::~TimelineScope() { account.timeline = &account.host; }

TimeSpent take_time_spent() {
  account.turn_to(account.current);
  return account.timeline->take();
}

}  // namespace stint
