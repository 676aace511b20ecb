#pragma once

#include <memory>

#include "data/source.hpp"
#include "sources/transform/pipeline.hpp"

namespace stint {

/// Another source's rows, after their transforms.
class TransformedSource final : public Source {
 public:
  /// Throws InputError if the transforms do not fit.
  TransformedSource(std::shared_ptr<const Source> stored, TransformList transforms,
                    Channels channels);

  void read(int64_t row, FieldBuffers into) const override { draw(row, row, into); }
  void draw(int64_t row, uint64_t key, FieldBuffers into) const override;
  std::string name_of(int64_t row) const override { return stored_->name_of(row); }

  bool target_follows() const { return pipeline_.target_follows(); }

  std::vector<kernels::ChannelNorm> last_norms() const { return pipeline_.last_norms(); }
  /// Makes its first input bytes, a quarter of the size. It must have `last_norms`.
  void leave_norms_to_device();

 private:
  StoredSample open_first(int64_t row, FieldBuffers into) const;
  std::shared_ptr<const Source> stored_;
  Pipeline pipeline_;
};

}  // namespace stint
