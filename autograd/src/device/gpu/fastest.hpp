#pragma once

#include <cstddef>
#include <functional>

#include "device/gpu/context.hpp"

namespace autograd::detail::gpu {

/// How long the GPU takes for `launch`, which is called several times. During a capture it is not, and that is 0.
double milliseconds_of(Context& context, const std::function<void()>& launch);

/// The `i` below `count` for which `launch(i)` takes the GPU least time. It launches each several times, and passes
/// over those that throw Error. With one candidate, or during a capture, it launches nothing and gives 0.
std::size_t fastest(Context& context, std::size_t count, const std::function<void(std::size_t)>& launch);

}  // namespace autograd::detail::gpu
