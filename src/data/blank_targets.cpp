#include <algorithm>
#include <utility>

#include "data/source.hpp"

namespace stint {
namespace {

class BlankTargets final : public Source {
 public:
  BlankTargets(std::shared_ptr<const Source> inner, TensorSpec target)
      : Source(*inner), inner_(std::move(inner)) {
    schema_.target() = std::move(target);
  }

  std::string name_of(int64_t row) const override { return inner_->name_of(row); }
  void read(int64_t row, FieldBuffers into) const override { draw(row, 0, into); }

  void draw(int64_t row, uint64_t key, FieldBuffers into) const override {
    std::vector<std::byte> unused(inner_->schema().target().bytes());
    std::vector<std::span<std::byte>> fields(into.begin(), into.end());
    std::ranges::fill(std::exchange(fields.back(), unused), std::byte{0});
    inner_->draw(row, key, fields);
  }

 private:
  std::shared_ptr<const Source> inner_;
};

}  // namespace

std::shared_ptr<const Source> with_blank_targets(std::shared_ptr<const Source> source,
                                                 TensorSpec target) {
  return std::make_shared<BlankTargets>(std::move(source), std::move(target));
}

}  // namespace stint
