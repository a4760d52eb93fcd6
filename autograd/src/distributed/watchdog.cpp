#include "distributed/watchdog.hpp"

#include <chrono>

#include "base/check.hpp"

namespace autograd::detail {

Watchdog::Watchdog(Hooks hooks)
    : hooks_(std::move(hooks)), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::guard(const std::function<void()>& call) const {
  const std::scoped_lock lock{calling_};
  if (!has_failed_) call();
  if (has_failed_) fail<Error>("ProcessGroup", "{}", error_);
}

void Watchdog::watch(const std::stop_token& stop) {
  while ((error_ = hooks_.poll()).empty()) {
    if (stop.stop_requested()) return;
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  }
  has_failed_ = true;
  hooks_.report(error_);
  // A call that is under way gets time to return. If it does not, only the abort can release it.
  if (calling_.try_lock_for(std::chrono::seconds{1})) calling_.unlock();
  hooks_.abort();
}

}  // namespace autograd::detail
