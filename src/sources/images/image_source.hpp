#pragma once

#include <memory>

#include "sources/common/targets.hpp"
#include "sources/images/image_pairs.hpp"
#include "sources/images/image_reader.hpp"

namespace stint {

/// Images with a label or a row of numbers each. The schema has the size and the depth of the
/// first.
class ImageSource final : public LabelledSource {
 public:
  ImageSource(std::shared_ptr<const ImageReader> reader, Targets targets);

  void read(int64_t row, FieldBuffers into) const override;
  StoredSample open(int64_t row) const override;
  std::string name_of(int64_t row) const override { return reader_->index().name_of(row); }

 private:
  std::shared_ptr<const ImageReader> reader_;
};

/// Images whose targets are pictures: (height, width) for classes, and else with the channels
/// first.
class PairSource final : public Source {
 public:
  PairSource(std::shared_ptr<const ImageReader> inputs, std::shared_ptr<const ImageReader> targets,
             ImagePairs pairs, const SideRequest& request);

  void read(int64_t row, FieldBuffers into) const override;
  StoredSample open(int64_t row) const override;
  std::string name_of(int64_t row) const override {
    return inputs_->index().name_of(pairs_.rows[row].first);
  }

  const ImagePairs& pairs() const { return pairs_; }
  StoredField open_target(int64_t row) const;

 private:
  std::shared_ptr<const ImageReader> inputs_;
  std::shared_ptr<const ImageReader> targets_;
  ImagePairs pairs_;
  TargetKind kind_;
  LabelRule rule_;
  /// Of every target, as the first has them.
  int64_t channels_ = 1;
  float white_ = 0;
};

/// See `Format`.
void inspect_images(const World& world, const SideRequest& request);

}  // namespace stint
