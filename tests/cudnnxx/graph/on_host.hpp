#pragma once

#include "generator/schedule.hpp"

namespace testing {

/// Generated kernels, built by the host's compiler, so that they can be tested with no GPU. No kernel's threads depend
/// on each other, so they can run in turn.
class HostKernels {
 public:
  /// Throws `std::runtime_error` if they do not compile.
  explicit HostKernels(std::vector<cudnnxx::detail::generator::Schedule> schedules);

  void run(std::size_t schedule, const std::vector<cudnnxx::detail::Slot>& slots, cudnnxx::detail::Pointers operands,
           void* workspace) const;

 private:
  std::vector<cudnnxx::detail::generator::Schedule> schedules_;
  std::shared_ptr<void> library_;
};

}  // namespace testing
