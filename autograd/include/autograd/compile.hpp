#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/detail/tensor_lists.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `compile`.
struct CompileOptions {
  /// Fuse and reorder the ops. Without it, a step launches the kernels of the eager one, and gives the same bits.
  bool rewrite = true;
};

/// Where the time of one compiled step goes.
struct Profile {
  /// One op of the rewritten trace.
  struct Step {
    std::string op;
    std::string line;  ///< As `Compiled::trace` prints it.
    double ms = 0;
    std::int64_t bytes = 0;  ///< Of its inputs and outputs.
  };
  std::vector<Step> steps;

  /// A row for each kind of op, the slowest first.
  [[nodiscard]] std::string table() const;
};

namespace detail {

/// The traces of one function, with its arguments and results as lists.
class TraceCache {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  explicit TraceCache(CompileOptions options);
  TraceCache(TraceCache&&) noexcept;
  TraceCache& operator=(TraceCache&&) noexcept;
  ~TraceCache();

  std::vector<Tensor> call(const Function& function, std::span<const Tensor> arguments);
  [[nodiscard]] std::string trace() const;
  Profile profile();

 private:
  struct Entry;
  CompileOptions options_;
  std::vector<std::unique_ptr<Entry>> entries_;
};

}  // namespace detail

/// What `compile` returns. It can be moved, and called by one thread at a time.
template <class Function>
class Compiled {
 public:
  /// As `compile`.
  explicit Compiled(Function function, CompileOptions options = {})
      : function_(std::move(function)), traces_(options) {}

  /// Does what the function does. The results have no history, and stay valid after later calls.
  template <std::same_as<Tensor>... Arguments>
  auto operator()(const Arguments&... arguments) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, const Arguments&...>>;
    const auto on_lists = [this]([[maybe_unused]] std::span<const Tensor> list) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        if constexpr (std::is_void_v<Result>) {
          function_(list[I]...);
          return std::vector<Tensor>{};
        } else {
          return detail::to_list<Result>(function_(list[I]...));
        }
      }(std::index_sequence_for<Arguments...>{});
    };
    return detail::from_list<Result>(traces_.call(on_lists, std::vector<Tensor>{arguments...}));
  }

  /// The steps that the last call ran, one a line, after rewriting. `%` marks a temporary and `@` a tensor that
  /// outlives the call. Throws Error before the first call.
  [[nodiscard]] std::string trace() const { return traces_.trace(); }

  /// Makes the last call once more, with the same arguments, and times each step alone. It is a real call: weights are
  /// updated. Throws Error if that call's trace no longer holds.
  Profile profile() { return traces_.profile(); }

 private:
  Function function_;
  detail::TraceCache traces_;
};

/// Wraps a function of tensors, such as a whole training step. It is traced once for each combination of argument
/// shapes and types, the trace is rewritten into fewer kernels, and it is replayed: on a GPU, as one CUDA graph.
///
/// A replay sees the present values of the tensors that the function uses, the learning rate and the random state. It
/// does not run the function's own C++ again, so ordinary variables are frozen as they were. Reading a tensor's values
/// while tracing throws.
template <class Function>
[[nodiscard]] Compiled<Function> compile(Function function, CompileOptions options = {}) {
  return Compiled<Function>{std::move(function), options};
}

}  // namespace autograd
