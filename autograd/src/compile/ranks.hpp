#pragma once

#include <cstdint>

#include "core/record.hpp"

namespace autograd::detail {

/// How a record is to be launched.
struct Launch {
  std::int64_t graph = 0;  ///< Names the capture that the CUDA graph is from; 0 if there is no graph.
  bool may_capture = false;
};

/// Makes this rank's `wish` for `record` the same as the other ranks', if it has collectives. NCCL needs them all to
/// capture together, and then to launch the graphs of that capture, although each has shapes and tensors of its own.
Launch agree_on_launch(const Record& record, Launch wish);

/// A name for a graph that has been captured since the last agreement. It is the same on every rank.
std::int64_t name_of_new_graph();

}  // namespace autograd::detail
