#include "device/gpu/fastest.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "autograd/error.hpp"
#include "device/gpu/event.hpp"

namespace autograd::detail::gpu {
namespace {

constexpr const char* action = "timing kernels";

}  // namespace

float milliseconds_of(Context& context, const std::function<void()>& launch) {
  constexpr int repeats = 3;
  cudaStreamCaptureStatus capture{};
  cx::check(cudaStreamIsCapturing(context.stream(), &capture), action);
  if (capture != cudaStreamCaptureStatusNone) return 0;

  const auto start = make_event(cudaEventDefault);
  const auto stop = make_event(cudaEventDefault);
  // The first launch loads the kernel, and keeps the GPU busy while the timed ones are queued.
  launch();
  cx::check(cudaEventRecord(start.get(), context.stream()), action);
  for (int repeat = 0; repeat < repeats; ++repeat) launch();
  cx::check(cudaEventRecord(stop.get(), context.stream()), action);
  cx::check(cudaEventSynchronize(stop.get()), action);
  float elapsed = 0;
  cx::check(cudaEventElapsedTime(&elapsed, start.get(), stop.get()), action);
  return elapsed / repeats;
}

std::size_t fastest(Context& context, std::size_t count, const std::function<void(std::size_t)>& launch) {
  if (count == 1) return 0;
  // Going up and then down the list cancels a clock that drifts as the GPU warms.
  std::vector<float> totals(count);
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
