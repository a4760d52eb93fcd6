#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compile/arena.hpp"
#include "compile/schedule.hpp"
#include "core/trace.hpp"
#include "device/formula.hpp"
#include "device/gpu.hpp"
#include "device/tasks.hpp"

namespace autograd::detail {

/// A trace that is ready to run.
class Program {
 public:
  explicit Program(Trace trace);

  /// Puts the temporaries and the prologue's results in `arena`, and drops the graph if that has moved. It comes before
  /// each run that has any.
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

  /// A storage in the arena, or in a result that is not yet written.
  struct Tenant {
    std::shared_ptr<Storage> storage;
    const Storage* host = nullptr;
    std::int64_t offset = 0;
  };

  /// Gives each temporary a storage, and makes tenants of those and of the prologue's results.
  void plan_temporaries(const Schedule& order, std::vector<std::shared_ptr<Storage>>& storages);
  void prepare();

  Trace trace_;
  std::int64_t arena_bytes_ = 0;
  std::uint64_t serial_ = next_serial();
  std::byte* arena_ = nullptr;
  std::vector<Tenant> tenants_;
  std::vector<Preparation> prologue_;
  std::vector<gpu::Task> tasks_;
  std::vector<FormulaCall> formulas_;  ///< Those of the steps, until the first run.
  std::vector<Storage*> written_;
  bool is_capturable_ = false;
  std::unique_ptr<gpu::Graph> graph_;
};

}  // namespace autograd::detail
