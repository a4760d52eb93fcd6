#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compile/trace.hpp"
#include "gpu/gpu.hpp"
#include "gpu/tasks.hpp"

namespace autograd::detail {

/// A trace with memory for all of its buffers.
class Program {
 public:
  explicit Program(Trace trace);

  /// Runs the steps. On a GPU the first call launches them one by one, which plans them, and then captures the CUDA
  /// graph that later calls launch.
  void run();

  /// Runs the steps one after another, and returns the milliseconds of each. Call `run` first.
  std::vector<double> run_timed();

  [[nodiscard]] const Trace& trace() const { return trace_; }
  [[nodiscard]] std::int64_t arena_bytes() const { return arena_bytes_; }

 private:
  /// A step of the prologue.
  struct Preparation {
    std::function<void()> launch;
    std::vector<Storage*> sources;
    std::vector<Storage*> results;
    std::optional<std::uint64_t> seen{};  ///< `changes()` when the results were last right.

    [[nodiscard]] std::uint64_t changes() const;
  };

  /// Locks the generators if the steps draw from one.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn() const;
  void prepare();

  Trace trace_;
  std::int64_t arena_bytes_ = 0;
  std::vector<Preparation> prologue_;
  std::vector<gpu::Task> tasks_;
  std::vector<Storage*> written_;
  bool draws_ = false;
  bool is_capturable_ = false;
  std::unique_ptr<gpu::Graph> graph_;
};

}  // namespace autograd::detail
