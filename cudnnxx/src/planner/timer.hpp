#pragma once

#include <optional>
#include <vector>

#include "planner/scratch.hpp"

namespace cudnnxx::detail {

/// Of one run, in milliseconds.
struct Timing {
  double device = 0;
  /// What enqueuing it takes. It is the real cost where it is the larger and runs follow each other, as slices do.
  double host = 0;

  bool operator==(const Timing&) const = default;
};

/// Times a problem's candidates on scratch memory, on the handle's stream.
class Timer {
 public:
  Timer(const Target& target, const Problem& problem, Allocator* allocator);

  /// Stops early, with a rough figure, once the candidate is clearly slower than `to_beat` milliseconds. Throws
  /// `OutOfMemory` if the workspace cannot be had.
  [[nodiscard]] Timing time(const Executable& executable, double to_beat);

 private:
  using Event = Owner<cudaEvent_t, cudaEventDestroy>;

  Timing time_runs(const Executable& executable, int runs, bool gated);

  cudnnHandle_t handle_;
  StreamView stream_;
  Allocator* allocator_;
  std::vector<ScratchOperands> operands_;
  std::size_t next_ = 0;
  std::optional<Scratch> workspace_;
  Event start_;
  Event stop_;
};

}  // namespace cudnnxx::detail
