#pragma once

#include <mutex>

#include "core/op.hpp"

namespace autograd::detail {

/// The state for one random op: a new int64 tensor on `device` that holds the seed and the number of earlier draws. The
/// device's generator moves on. Nothing changes the result, so an op may save it and draw the same numbers again.
Tensor next_random_state(Device device);

/// Whether `storage` holds a device's generator, which all threads share.
bool is_generator(const Storage& storage);

/// Keeps other threads from every generator. A compiled step that draws holds it while it runs.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_generators();

}  // namespace autograd::detail
