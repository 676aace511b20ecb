#pragma once

#include <memory>

#include "data/source.hpp"
#include "sources/transform/pipeline.hpp"

namespace stint {

/// Another source's rows, after their transforms.
class TransformedSource final : public Source {
 public:
  TransformedSource(std::shared_ptr<const Source> stored, Pipeline pipeline)
      : Source(stored->size(), pipeline.schema()),
        stored_(std::move(stored)),
        pipeline_(std::move(pipeline)) {}

  void read(int64_t row, FieldBuffers into) const override { draw(row, row, into); }
  void draw(int64_t row, uint64_t key, FieldBuffers into) const override;
  std::string name_of(int64_t row) const override { return stored_->name_of(row); }

 private:
  std::shared_ptr<const Source> stored_;
  Pipeline pipeline_;
};

}  // namespace stint
