#include "stint/data/blank_targets.hpp"

#include <algorithm>

namespace stint {
namespace {

class BlankTargets final : public Source {
 public:
  BlankTargets(std::shared_ptr<const Source> inner, TensorSpec target)
      : inner_(std::move(inner)), info_(inner_->info()) {
    info_.target = std::move(target);
  }

  const SourceInfo& info() const override { return info_; }
  std::string name_of(int64_t row) const override { return inner_->name_of(row); }

  void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const override {
    draw(row, 0, input, target);
  }

  void draw(int64_t row, uint64_t key, std::span<std::byte> input,
            std::span<std::byte> target) const override {
    std::vector<std::byte> unused(inner_->info().target.bytes());
    inner_->draw(row, key, input, unused);
    std::ranges::fill(target, std::byte{0});
  }

 private:
  std::shared_ptr<const Source> inner_;
  SourceInfo info_;
};

}  // namespace

std::shared_ptr<const Source> with_blank_targets(std::shared_ptr<const Source> source,
                                                 TensorSpec target) {
  return std::make_shared<BlankTargets>(std::move(source), std::move(target));
}

}  // namespace stint
