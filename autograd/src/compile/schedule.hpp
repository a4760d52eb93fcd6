#pragma once

#include <vector>

#include "core/trace.hpp"

namespace autograd::detail {

/// How the steps of different lanes are kept in order.
struct Schedule {
  /// For each step, the earlier steps of other lanes that it waits for.
  std::vector<std::vector<std::size_t>> waits;
  /// For each step, the last one that may overlap it: itself, if it is on the main lane.
  std::vector<std::size_t> ends;
};

/// A step off the main lane starts after the main step before it. The main lane waits for it only to use one of its
/// buffers, or once it has fallen so far behind that its operands would hold on to much memory.
Schedule schedule(const Trace& trace);

}  // namespace autograd::detail
