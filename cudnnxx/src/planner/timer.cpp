#include "planner/timer.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>

namespace cudnnxx::detail {

namespace {

using Clock = std::chrono::steady_clock;

/// Holds a stream back while it lasts.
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

Owner<cudaEvent_t, cudaEventDestroy> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return Owner<cudaEvent_t, cudaEventDestroy>{event};
}

}  // namespace

Timing time_launches(StreamView stream, int runs, const std::function<void()>& launch) {
  const auto start = make_event();
  const auto stop = make_event();
  std::chrono::duration<double, std::milli> host{};
  {
    std::optional<Gate> gate;
    if (runs > 1) gate.emplace(stream);
    check(cudaEventRecord(start.get(), stream.native()), "recording an event");
    const auto begin = Clock::now();
    for (int run = 0; run < runs; ++run) launch();
    host = Clock::now() - begin;
    check(cudaEventRecord(stop.get(), stream.native()), "recording an event");
  }
  check(cudaEventSynchronize(stop.get()), "running a candidate in a timed search");
  float device = 0;
  check(cudaEventElapsedTime(&device, start.get(), stop.get()), "reading the time between two events");
  return {static_cast<double>(device) / runs, host.count() / runs};
}

Timer::Timer(const Target& target, const Problem& problem, Allocator* allocator)
    : handle_{target.handle}, stream_{HandleView{target.handle, target.device}.stream()}, allocator_{allocator} {
  require_not_capturing(stream_);
  for (int set = 0; set < problem.operand_sets; ++set) operands_.emplace_back(problem.slots, stream_, allocator);
}

Timing Timer::time(const Executable& executable, double to_beat) {
  if (!workspace_ || workspace_->size() < executable.workspace_size()) {
    workspace_.reset();
    workspace_.emplace(executable.workspace_size(), stream_, allocator_);
  }
  const auto launch = [&] {
    executable.run(handle_, operands_[next_++ % operands_.size()].pointers(), workspace_->data());
  };
  // The first run loads the kernel, which can take this long and says nothing of its speed.
  constexpr double loading_ms = 100;
  const Timing first = time_launches(stream_, 1, launch);
  if (first.device - first.host > 2 * to_beat + loading_ms) return first;
  const Timing rough = time_launches(stream_, 1, launch);
  if (rough.device - rough.host > 1.3 * to_beat) return rough;

  constexpr double batch_ms = 0.4;
  const int runs = std::clamp(static_cast<int>(std::ceil(batch_ms / std::max(rough.device, 1e-3))), 2, 16);
  std::array<double, 5> samples{};
  double host = rough.host;
  for (double& sample : samples) {
    const Timing timing = time_launches(stream_, runs, launch);
    sample = timing.device;
    host = std::min(host, timing.host);
  }
  std::ranges::sort(samples);
  return {samples[samples.size() / 2], host};
}

}  // namespace cudnnxx::detail
