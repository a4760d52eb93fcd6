#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace autograd::detail {

/// Polls a library whose queued work can fail, and then never ends. It has a thread of its own, since the program may
/// be waiting for that work anywhere.
class Watchdog {
 public:
  struct Hooks {
    std::function<std::string()> poll;               ///< The error, or nothing.
    std::function<void(const std::string&)> report;  ///< Before `abort`, so that no cut-off result is believed.
    std::function<void()> abort;                     ///< Ends the work, and frees what calls would use.
  };

  explicit Watchdog(Hooks hooks);

  /// Makes a call into the library, or throws Error if that has failed.
  void guard(const std::function<void()>& call) const;

 private:
  void watch(const std::stop_token& stop);

  Hooks hooks_;
  mutable std::timed_mutex calling_;
  std::string error_;  ///< Written once, before `has_failed_`.
  std::atomic<bool> has_failed_ = false;
  std::jthread thread_;
};

}  // namespace autograd::detail
