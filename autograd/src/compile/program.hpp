#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compile/arena.hpp"
#include "compile/schedule.hpp"
#include "core/trace.hpp"
#include "device/gpu.hpp"
#include "device/tasks.hpp"

namespace autograd::detail {

/// A trace that is ready to run.
class Program {
 public:
  explicit Program(Trace trace);

  /// Puts the temporaries in `arena`, and drops the graph if that has moved. It comes before each run that has any.
  void place_in(Arena& arena);

  /// Runs the steps. On a GPU it launches its CUDA graph. With none it launches them one by one, which plans them, and
  /// then captures one if it `may_capture`.
  void run(bool may_capture = true);

  [[nodiscard]] bool has_graph() const { return graph_ != nullptr; }
  /// For when the address of a buffer has changed.
  void drop_graph() { graph_.reset(); }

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

  /// Gives each temporary a storage, and its part of the arena.
  void plan_temporaries(const Schedule& order, std::vector<std::shared_ptr<Storage>>& storages);
  void prepare();

  Trace trace_;
  std::int64_t arena_bytes_ = 0;
  const std::byte* arena_ = nullptr;
  std::vector<std::pair<std::shared_ptr<Storage>, std::int64_t>> temporaries_;  ///< Each with its offset.
  std::vector<Preparation> prologue_;
  std::vector<gpu::Task> tasks_;
  std::vector<const Formula*> formulas_;  ///< Those of the steps, until the first run.
  std::vector<Storage*> written_;
  bool is_capturable_ = false;
  std::unique_ptr<gpu::Graph> graph_;
};

}  // namespace autograd::detail
