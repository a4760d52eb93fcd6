#pragma once

#include <cstdint>
#include <memory>

#include "autograd/device.hpp"

namespace autograd::detail::gpu {

/// Pinned host memory that goes to a GPU on a stream of its own, while the GPU's main stream computes.
class Staging {
 public:
  virtual ~Staging() = default;

  /// The memory to fill. Waits until the last upload has read it.
  virtual void* host() = 0;

  /// Queues a copy of the first `bytes` to `target`, which later work on the main stream sees.
  virtual void upload(void* target, std::int64_t bytes) = 0;
};

std::unique_ptr<Staging> make_staging(Device device, std::int64_t bytes);

}  // namespace autograd::detail::gpu
