#include "device/gpu/fastest.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <cudnnxx/detail/stopwatch.hpp>

#include "autograd/error.hpp"

namespace autograd::detail::gpu {

double milliseconds_of(Context& context, const std::function<void()>& launch) {
  cudaStreamCaptureStatus capture{};
  cx::check(cudaStreamIsCapturing(context.stream(), &capture), "timing kernels");
  if (capture != cudaStreamCaptureStatusNone) return 0;
  // The first launch loads the kernel.
  launch();
  return cx::detail::time_launches(cx::StreamView{context.stream()}, 3, launch).device;
}

std::size_t fastest(Context& context, std::size_t count, const std::function<void(std::size_t)>& launch) {
  if (count == 1) return 0;
  // Going up and then down the list cancels a clock that drifts as the GPU warms.
  std::vector<double> totals(count);
  for (std::size_t turn = 0; turn < 2 * count; ++turn) {
    const std::size_t i = turn < count ? turn : (2 * count) - 1 - turn;
    try {
      totals[i] += milliseconds_of(context, [&] { launch(i); });
    } catch (const Error&) {
      totals[i] = INFINITY;
    }
  }
  return std::ranges::min_element(totals) - totals.begin();
}

}  // namespace autograd::detail::gpu
