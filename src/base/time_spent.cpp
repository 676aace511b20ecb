#include "stint/base/time_spent.hpp"

#include <utility>

#include "stint/base/clock.hpp"

namespace stint {
namespace {

struct Account {
  /// Returns the activity that has ended.
  Activity turn_to(Activity next) {
    spent[static_cast<size_t>(current)] += stopwatch.lap();
    return std::exchange(current, next);
  }

  TimeSpent spent{};
  Activity current = Activity::kOther;
  Stopwatch stopwatch;
};

thread_local Account account;

}  // namespace

Spending::Spending(Activity activity) : outer_(account.turn_to(activity)) {}

Spending::~Spending() { account.turn_to(outer_); }

TimeSpent take_time_spent() {
  account.turn_to(account.current);
  return std::exchange(account.spent, {});
}

}  // namespace stint
