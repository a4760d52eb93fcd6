#include "planner/rehearsal.hpp"

#include <algorithm>

#include "planner/checks.hpp"
#include "planner/scratch.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace {

/// Captures a stream's work until the end of the scope, and drops it.
class DroppedCapture {
 public:
  explicit DroppedCapture(StreamView stream) : stream_{stream} {
    // Relaxed, because cuDNN may set itself up on a first call.
    check(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeRelaxed), "starting a capture");
  }
  DroppedCapture(const DroppedCapture&) = delete;
  DroppedCapture& operator=(const DroppedCapture&) = delete;
  ~DroppedCapture() {
    cudaGraph_t graph = nullptr;
    if (cudaStreamEndCapture(stream_.native(), &graph) == cudaSuccess) {
      cudaGraphDestroy(graph);
    } else {
      cudaGetLastError();
    }
  }

 private:
  StreamView stream_;
};

void rehearse(cudnnHandle_t handle, std::span<const Slot> slots, const Executable& executable) {
  const Aside aside{handle};
  const StreamView stream = aside.stream();
  const DroppedCapture capture{stream};

  // Under capture, an allocation only reserves addresses. As nothing runs, the operands may overlap; they start apart
  // so that cuDNN does not take the call for one in place.
  std::size_t largest = executable.workspace_size();
  for (const Slot& slot : slots) largest = std::max(largest, slot.layout.size_bytes());
  constexpr std::size_t spacing = 2 * workspace_alignment;
  Workspace addresses{largest + (slots.size() + 1) * spacing, stream};

  double zero = 0;
  std::vector<void*> operands;
  for (const Slot& slot : slots) {
    const std::size_t misalignment = slot.layout.alignment().bytes % Alignment::full;
    void* const address = addresses.data() + (operands.size() + 1) * spacing + misalignment;
    operands.push_back(slot.use == Use::host_scalar ? &zero : address);
  }
  executable.run(handle, operands, addresses.data());
}

}  // namespace

Candidate rehearsed(Candidate candidate, const Target& target, std::vector<Slot> slots) {
  return wrapped(std::move(candidate), [handle = target.handle, slots = std::move(slots)](SharedExecutable executable) {
    rehearse(handle, slots, *executable);
    return executable;
  });
}

}  // namespace cudnnxx::detail
