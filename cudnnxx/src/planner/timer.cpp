#include "planner/timer.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>

namespace cudnnxx::detail {

namespace {

using Clock = std::chrono::steady_clock;

/// Holds a stream back while runs are enqueued, so that events time the GPU and not the host feeding it.
class Gate {
 public:
  explicit Gate(StreamView stream) {
    auto copy = std::make_unique<Flag>(open_);
    check(cudaLaunchHostFunc(stream.native(), wait, copy.get()), "holding a stream back for timing");
    static_cast<void>(copy.release());  // NOLINT(bugprone-unused-return-value): wait() owns it now
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { *open_ = true; }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  // The deadline prevents a deadlock where launches block, as under CUDA_LAUNCH_BLOCKING.
  static void wait(void* flag) {
    const std::unique_ptr<Flag> open{static_cast<Flag*>(flag)};
    const auto deadline = Clock::now() + std::chrono::milliseconds{5};
    while (!**open && Clock::now() < deadline) {
    }
  }

  Flag open_ = std::make_shared<std::atomic<bool>>(false);
};

cudaEvent_t make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return event;
}

}  // namespace

Timer::Timer(const Target& target, const Problem& problem, Allocator* allocator)
    : handle_{target.handle}, stream_{HandleView{target.handle, target.device}.stream()}, allocator_{allocator} {
  require_not_capturing(stream_);
  start_.reset(make_event());
  stop_.reset(make_event());
  for (int set = 0; set < problem.operand_sets; ++set) operands_.emplace_back(problem.slots, stream_, allocator);
}

Timing Timer::time(const Executable& executable, double to_beat) {
  if (!workspace_ || workspace_->size() < executable.workspace_size()) {
    workspace_.reset();
    workspace_.emplace(executable.workspace_size(), stream_, allocator_);
  }
  // The first run loads the kernel, which can take this long and says nothing of its speed.
  constexpr double loading_ms = 100;
  const Timing first = time_runs(executable, 1, false);
  if (first.device - first.host > 2 * to_beat + loading_ms) return first;
  const Timing rough = time_runs(executable, 1, false);
  if (rough.device - rough.host > 1.3 * to_beat) return rough;

  constexpr double batch_ms = 0.4;
  const int runs = std::clamp(static_cast<int>(std::ceil(batch_ms / std::max(rough.device, 1e-3))), 2, 16);
  std::array<double, 5> samples{};
  double host = rough.host;
  for (double& sample : samples) {
    const Timing timing = time_runs(executable, runs, true);
    sample = timing.device;
    host = std::min(host, timing.host);
  }
  std::ranges::sort(samples);
  return {samples[samples.size() / 2], host};
}

Timing Timer::time_runs(const Executable& executable, int runs, bool gated) {
  std::chrono::duration<double, std::milli> host{};
  {
    std::optional<Gate> gate;
    if (gated) gate.emplace(stream_);
    check(cudaEventRecord(start_.get(), stream_.native()), "recording an event");
    const auto begin = Clock::now();
    for (int run = 0; run < runs; ++run) {
      executable.run(handle_, operands_[next_++ % operands_.size()].pointers(), workspace_->data());
    }
    host = Clock::now() - begin;
    check(cudaEventRecord(stop_.get(), stream_.native()), "recording an event");
  }
  check(cudaEventSynchronize(stop_.get()), "running a candidate in a timed search");
  float device = 0;
  check(cudaEventElapsedTime(&device, start_.get(), stop_.get()), "reading the time between two events");
  return {static_cast<double>(device) / runs, host.count() / runs};
}

}  // namespace cudnnxx::detail
