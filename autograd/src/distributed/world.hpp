#pragma once

#include <string>

#include "distributed/libraries.hpp"

namespace autograd::detail {

/// Joins the other processes on the first call, if a launcher started any.
const World& world();

/// Waits until every rank has said what it is about to do, and throws on all of them unless that is the same. It comes
/// before each collective, so that ranks that have gone different ways get an error and not a hang.
void agree(const std::string& intention, Timeout timeout);

/// Exchanges through MPI, for the CPU or, by way of host memory, for a GPU.
class HostTransport final : public Transport {
 public:
  HostTransport(Device device, Timeout timeout) : device_(device), timeout_(timeout) {}

  void run(const Exchange& exchange) const override;
  [[nodiscard]] bool is_capturable() const override { return false; }

 private:
  void run_on_host(Exchange exchange) const;

  Device device_;
  Timeout timeout_;
};

}  // namespace autograd::detail
