#pragma once

#include <set>

#include "stint/model/model.hpp"
#include "train/backend.hpp"

namespace stint {

/// These find what the loss and the metrics need among a model's outputs. Each throws InputError if
/// it is not there.

/// The first output that has one of the names, or else the very first.
Outputs::const_iterator find_output(const Outputs& outputs,
                                    std::initializer_list<std::string_view> names);

/// Undefined if there is none.
at::Tensor output_named(const Outputs& outputs, const std::string& name);

/// The output named "logits" or "out", or else the first.
at::Tensor main_output(const Outputs& outputs);

/// The same in float32, with the batch's axis put back if the model has squeezed it away.
at::Tensor batched_output(const Outputs& outputs, const at::Tensor& targets, bool has_classes);

/// Whether these axes of an output may be that of the classes, by its shape.
struct ClassAxes {
  bool first;
  bool last;
};
ClassAxes class_axes_of(const at::Tensor& output, const at::Tensor& targets, int64_t classes);

/// The batched output with any scores of classes on the second axis, or else in the targets' shape.
/// `class_axis` is "first", "last", or "auto" for the first that fits.
at::Tensor fitted_output(const Outputs& outputs, const at::Tensor& targets, int64_t classes,
                         const std::string& class_axis);

/// See `Backend::predict`. `left_out` has places among the outputs.
std::vector<Prediction> predictions_of(const Outputs& outputs, int64_t samples,
                                       const std::set<size_t>& left_out);

}  // namespace stint
