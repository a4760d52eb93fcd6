// The steps of a compiled program, spread over a GPU's streams. Only a build with CUDA defines these functions.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "autograd/device.hpp"

namespace autograd::detail::gpu {

struct Task {
  std::string name;  ///< Of its NVTX range.
  std::function<void()> launch;
  std::size_t lane = 0;
  std::vector<std::size_t> waits;  ///< Earlier tasks of other lanes.
};

/// Runs each task on its lane once the one before it has ended. Tasks may plan and allocate.
void run_in_turn(Device device, std::span<const Task> tasks);

/// For `capture`: lets each task wait only for its lane and its `waits`. The main lane waits for all at the end.
void run_overlapped(Device device, std::span<const Task> tasks);

/// Runs the tasks in turn as a CUDA graph, so that the host adds no gaps, and returns the milliseconds of each.
std::vector<double> run_timed(Device device, std::span<const Task> tasks);

}  // namespace autograd::detail::gpu
