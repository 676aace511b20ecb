#include "backends/libtorch/model/registered_models.hpp"
#include "backends/libtorch/network/kinds.hpp"

namespace stint {
namespace {

ModelShapes shapes_of(const Schema& data) {
  ModelShapes shapes{data.input().shape, data.target().shape};
  if (data.classes > 0) shapes.output.insert(shapes.output.begin(), data.classes);
  for (const Field& input : data.inputs().subspan(1))
    shapes.more_inputs.push_back(input.spec.shape);
  return shapes;
}

/// A model that is written in C++.
class ModuleNetwork final : public Network {
 public:
  explicit ModuleNetwork(const NetworkRequest& request)
      : model_(make_model(request.config, shapes_of(request.data))) {
    for (const auto& item : model_->named_parameters())
      tensors_.push_back({item.key(), item.value(), NetworkTensor::Role::kParameter});
    for (const auto& item : model_->named_buffers())
      tensors_.push_back({item.key(), item.value(), guess_role(item.value())});
    frozen_modules_ = freeze_parameters(tensors_, request.config, findings_);
    if (!is_built_in(request.config.name)) refuse_synced_norms(request, tensors_);
    inputs_.resize(request.data.inputs().size());
    if (model_->token_count() > 0) inputs_.front() = {at::kLong, {}, model_->token_count()};
    if (request.own_loss) inputs_.push_back({std::nullopt});
  }

  Outputs run(const std::vector<at::Tensor>& inputs, bool training) override {
    if (std::exchange(training_, training) != training) {
      model_->train(training);
      for (const auto& item : model_->named_modules("", /*include_self=*/false)) {
        if (frozen_modules_.contains(item.key())) item.value()->eval();
      }
    }
    return model_->run(inputs);
  }

 private:
  std::shared_ptr<Model> model_;
  std::set<std::string> frozen_modules_;
  std::optional<bool> training_;
};

}  // namespace

std::unique_ptr<Network> make_module_network(const NetworkRequest& request) {
  return std::make_unique<ModuleNetwork>(request);
}

}  // namespace stint
