#include "device/tasks.hpp"

#include <nvtx3/nvToolsExt.h>

#include <map>
#include <optional>

#include "device/gpu/event.hpp"

namespace autograd::detail::gpu {
namespace {

/// The end of what `stream` has been given so far.
Event mark(cudaStream_t stream) {
  Event event = make_event();
  cx::check(cudaEventRecord(event.get(), stream), "recording an event");
  return event;
}

void wait(cudaStream_t stream, const Event& event) {
  cx::check(cudaStreamWaitEvent(stream, event.get()), "waiting for another stream");
}

/// Lets `side` begin at `start`, and in the end has `main` wait for it. It does that after an exception too, since the
/// memory that `side` uses is about to be freed, and a capture cannot end with a stream still apart.
class Fork {
 public:
  Fork(cudaStream_t main, cudaStream_t side, const Event& start) : main_(main), side_(side) { wait(side, start); }
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  // These fail only after an error that the next wait for the GPU, or the capture's end, reports.
  ~Fork() {
    cudaEventRecord(end_.get(), side_);
    cudaStreamWaitEvent(main_, end_.get());
  }

 private:
  cudaStream_t main_;
  cudaStream_t side_;
  Event end_ = make_event();
};

/// While one exists, the context launches on the task's lane, in an NVTX range of its name.
class Turn {
 public:
  Turn(Context& context, const Task& task) : context_(context) {
    context.select_lane(task.lane);
    nvtxRangePushA(task.name.c_str());
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    nvtxRangePop();
    context_.select_lane(0);
  }

 private:
  Context& context_;
};

void run_alone(Context& context, const Task& task) {
  const Turn turn{context, task};
  std::optional<Fork> fork;
  if (task.lane != 0) fork.emplace(context.main_stream(), context.stream(), mark(context.main_stream()));
  task.launch();
}

}  // namespace

void run_in_turn(Device device, std::span<const Task> tasks) {
  Context& context = Context::of(device);
  context.use([&] {
    for (const Task& task : tasks) run_alone(context, task);
  });
}

void run_overlapped(Device device, std::span<const Task> tasks) {
  Context& context = Context::of(device);
  context.use([&] {
    std::map<std::size_t, Event> ends;
    for (const Task& task : tasks) {
      for (const std::size_t earlier : task.waits) ends[earlier];
    }
    const Event start = mark(context.stream());
    std::map<std::size_t, Fork> forks;
    for (std::size_t t = 0; t < tasks.size(); ++t) {
      const Task& task = tasks[t];
      const Turn turn{context, task};
      if (task.lane != 0) forks.try_emplace(task.lane, context.main_stream(), context.stream(), start);
      for (const std::size_t earlier : task.waits) wait(context.stream(), ends[earlier]);
      task.launch();
      if (ends.contains(t)) ends[t] = mark(context.stream());
    }
  });
}

std::vector<double> run_timed(Device device, std::span<const Task> tasks) {
  Context& context = Context::of(device);
  std::vector<Event> events;
  const auto note_time = [&] {
    events.push_back(make_event(cudaEventDefault));
    cx::check(cudaEventRecordWithFlags(events.back().get(), context.stream(), cudaEventRecordExternal),
              "recording an event");
  };
  const auto graph = capture(device, [&] {
    note_time();
    for (Task task : tasks) {
      task.lane = 0;
      run_alone(context, task);
      note_time();
    }
  });
  graph->launch();

  std::vector<double> times;
  context.use([&] {
    context.synchronize();
    for (std::size_t t = 0; t < tasks.size(); ++t) {
      float ms = 0;
      cx::check(cudaEventElapsedTime(&ms, events[t].get(), events[t + 1].get()), "reading an event's time");
      times.push_back(ms);
    }
  });
  return times;
}

}  // namespace autograd::detail::gpu
