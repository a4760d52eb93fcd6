#pragma once

#include <optional>
#include <vector>

#include <cudnnxx/detail/stopwatch.hpp>

#include "planner/scratch.hpp"

namespace cudnnxx::detail {

/// Times a problem's candidates on scratch memory, on the handle's stream.
class Timer {
 public:
  Timer(const Target& target, const Problem& problem, Allocator* allocator);

  /// Stops early, with a rough figure, once the candidate is clearly slower than `to_beat` milliseconds. Throws
  /// `OutOfMemory` if the workspace cannot be had.
  [[nodiscard]] Timing time(const Executable& executable, double to_beat);

 private:
  cudnnHandle_t handle_;
  StreamView stream_;
  Allocator* allocator_;
  std::vector<ScratchOperands> operands_;
  std::size_t next_ = 0;
  std::optional<Scratch> workspace_;
};

}  // namespace cudnnxx::detail
