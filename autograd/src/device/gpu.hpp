// What the rest of the engine asks of a GPU. It needs no CUDA header; a build without CUDA links absent.cpp.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "autograd/device.hpp"
#include "kernels/queue.hpp"

namespace autograd::detail {
class BlockCache;
struct FormulaCall;
}  // namespace autograd::detail

namespace autograd::detail::gpu {

#ifdef AUTOGRAD_WITH_CUDA
constexpr bool is_built = true;
#else
constexpr bool is_built = false;
#endif

/// Throws Error, with the reason, if there is no such GPU.
BlockCache& block_cache(Device device);

/// Such as 90 for Hopper, and 0 for the CPU.
int capability(Device device);

/// Copies between two devices, at least one of them a GPU. It is done with the source when it returns. A copy from a
/// GPU waits for it, and throws its faults.
void copy(void* target, Device to, const void* source, Device from, std::int64_t bytes);

/// Calls `body` with the device current and its queue locked.
void with_queue(Device device, const std::function<void(const kernels::Queue&)>& body);

/// Waits for the queue, and throws the first fault that a kernel has reported.
void synchronize(Device device);

/// Throws if CUDA has refused a launch that nobody checked.
void check_last_launch(std::string_view op);

/// Calls `body` while other threads build the kernels of `formulas`, which it is about to launch.
void compiling_ahead(Device device, const std::vector<FormulaCall>& formulas, const std::function<void()>& body);

/// Makes each use of the GPU throw Error with `reason`, also one that is waiting for it now. Any thread may call it.
void abandon(Device device, std::string reason);

/// Runs a call that cuDNN or cuBLASLt serves. Each is a specialisation in gpu/.
template <class Call>
void run_library(Device device, const Call& call);

/// Runs one of the structs of kernels/, or a library call.
template <class Call>
void run(Device device, const Call& call) {
  if constexpr (requires(const kernels::Queue& queue) { launch(call, queue); }) {
    with_queue(device, [&](const kernels::Queue& queue) { launch(call, queue); });
  } else {
    run_library(device, call);
  }
}

/// A CUDA graph, with the plans and workspaces that its kernels use.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;
};

/// Captures what `body` launches, and runs none of it. If `body` throws, the stream is usable afterwards.
std::unique_ptr<Graph> capture(Device device, const std::function<void()>& body);

}  // namespace autograd::detail::gpu
