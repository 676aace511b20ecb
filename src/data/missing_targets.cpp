#include <algorithm>
#include <cmath>

#include "data/source.hpp"

namespace stint {
namespace {

class MissingTargets final : public Source {
 public:
  MissingTargets(std::shared_ptr<const Source> inner, float value)
      : Source(*inner), inner_(std::move(inner)), value_(value) {
    schema_.may_lack_targets = true;
  }

  std::string name_of(int64_t row) const override { return inner_->name_of(row); }

  void read(int64_t row, FieldBuffers into) const override {
    inner_->read(row, into);
    mark(into.back());
  }

  StoredSample open(int64_t row) const override {
    StoredSample sample = inner_->open(row);
    sample.back().read = [this, read = sample.back().read](const Box& box,
                                                           std::span<std::byte> into) {
      read(box, into);
      mark(into);
    };
    return sample;
  }

 private:
  void mark(std::span<std::byte> targets) const {
    std::ranges::replace(
        std::span(reinterpret_cast<float*>(targets.data()), targets.size() / sizeof(float)), value_,
        NAN);
  }

  std::shared_ptr<const Source> inner_;
  float value_;
};

}  // namespace

std::shared_ptr<const Source> with_missing_targets(std::shared_ptr<const Source> source,
                                                   float value) {
  return std::make_shared<MissingTargets>(std::move(source), value);
}

}  // namespace stint
