#include "grad/backward_observer.hpp"

#include <mutex>

namespace autograd::detail {
namespace {

std::mutex mutex;
std::vector<std::weak_ptr<BackwardObserver>> observers;

}  // namespace

void observe_backward(const std::shared_ptr<BackwardObserver>& observer) {
  const std::scoped_lock lock{mutex};
  std::erase_if(observers, [](const auto& weak) { return weak.expired(); });
  observers.push_back(observer);
}

std::vector<std::shared_ptr<BackwardObserver>> backward_observers() {
  const std::scoped_lock lock{mutex};
  std::vector<std::shared_ptr<BackwardObserver>> living;
  for (const auto& weak : observers) {
    if (auto observer = weak.lock()) living.push_back(std::move(observer));
  }
  return living;
}

}  // namespace autograd::detail
