#include <list>
#include <utility>

#include "device/cuda_event.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Marks are events in the compute stream. So a wait for data counts only while it starves the GPU,
/// and the exchange only where nothing overlaps it.
class CudaTimeline final : public Timeline {
 public:
  explicit CudaTimeline(const Device& device) : device_(device) { add_mark(Activity::kOther); }

  void mark(Activity ended) noexcept override {
    // A GPU that fails here also fails the next call, which can throw.
    failure_of([&] {
      if (spare_.empty()) book_reached_marks();
      add_mark(ended);
    });
  }

  TimeSpent take() override {
    marks_.back().event.wait();
    book_reached_marks();
    return std::exchange(spent_, {});
  }

 private:
  struct Mark {
    CudaEvent event;
    Activity ended;
  };

  void add_mark(Activity ended) {
    if (spare_.empty()) spare_.push_back({CudaEvent(device_, /*timed=*/true), ended});
    spare_.front().ended = ended;
    spare_.front().event.record(Stream::kCompute);
    marks_.splice(marks_.end(), spare_, spare_.begin());
  }

  void book_reached_marks() {
    while (marks_.size() > 1) {
      const Mark& next = *std::next(marks_.begin());
      if (!next.event.is_reached()) return;
      spent_[static_cast<size_t>(next.ended)] += next.event.seconds_since(marks_.front().event);
      spare_.splice(spare_.end(), marks_, marks_.begin());
    }
  }

  const Device& device_;
  /// The time up to the first has been booked.
  std::list<Mark> marks_;
  std::list<Mark> spare_;
  TimeSpent spent_{};
};

}  // namespace

std::unique_ptr<Timeline> make_cuda_timeline(const Device& device) {
  return std::make_unique<CudaTimeline>(device);
}

}  // namespace stint
