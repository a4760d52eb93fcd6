#pragma once

#include <memory>
#include <string>

#include "distributed/world.hpp"

namespace autograd::detail {

/// What a `ProcessGroup` is a handle to.
class Communicator {
 public:
  explicit Communicator(const distributed::ProcessGroupOptions& options);

  /// Applies a collective to `tensor`, with the kind, op and root of `exchange`. Returns what it gathered, or else
  /// `tensor`.
  Tensor apply(const Exchange& exchange, const Tensor& tensor) const;

  /// `agree`s on `intention` now and, inside a compiled step, again before each replay.
  void announce(const std::string& intention) const;

  /// Whether collectives on `device` have nothing to do.
  [[nodiscard]] bool is_idle_on(Device device) const;

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] distributed::Backend backend() const { return backend_; }
  [[nodiscard]] Timeout timeout() const { return timeout_; }

 private:
  /// What carries one device's collectives, and the token that orders them.
  struct Route {
    std::shared_ptr<const Transport> transport;
    Tensor token;
  };

  [[nodiscard]] bool has_own_gpus() const;

  Device device_;
  Timeout timeout_;
  distributed::Backend backend_ = distributed::Backend::mpi;
  Route cpu_;
  Route gpu_;
};

}  // namespace autograd::detail
