#pragma once

#include "base/json.hpp"

namespace stint {

/// A component whose small state goes into a checkpoint's `state.json` under a name. The state is
/// the same on every rank, and says nothing about the rank count.
class Stateful {
 public:
  virtual ~Stateful() = default;

  virtual Json save() const = 0;
  virtual void restore(const Json& state) = 0;
};

}  // namespace stint
