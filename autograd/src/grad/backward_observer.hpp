#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// Hears of the end of each backward pass, on any thread.
class BackwardObserver {
 public:
  using Leaves = std::unordered_set<const TensorImpl*>;

  virtual ~BackwardObserver() = default;
  /// `reached` are the leaves whose `grad` that pass added to.
  virtual void backward_ended(const Leaves& reached) = 0;
};

/// Adds an observer, for as long as something else keeps it. Observers hear in the order in which they were added.
void observe_backward(const std::shared_ptr<BackwardObserver>& observer);

std::vector<std::shared_ptr<BackwardObserver>> backward_observers();

}  // namespace autograd::detail
