#pragma once

#include "device/gpu/context.hpp"

namespace autograd::detail::gpu {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  cx::check(cudaEventCreateWithFlags(&event, flags), "making an event");
  return Event{event};
}

}  // namespace autograd::detail::gpu
