#pragma once

#include <array>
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

/// The serial numbers of the latest leaves that the calling thread's last `backward` reached, and that were not
/// `is_listed`. It has no destructor, so that a static object's can still train.
struct UnlistedLeaves {
  std::array<std::uint64_t, 64> serials{};
  std::size_t count = 0;

  void add(std::uint64_t serial) { serials[count++ % serials.size()] = serial; }
};
inline thread_local UnlistedLeaves unlisted_leaves;

}  // namespace autograd::detail
