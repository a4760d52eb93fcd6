#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "autograd/detail/followed.hpp"
#include "autograd/detail/tensor_lists.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `compile`.
struct CompileOptions {
  /// Fuse and reorder the ops. Without it, a step launches the kernels of the eager one, and gives the same bits.
  bool rewrite = true;
  /// A promise that the function reads and changes nothing on the host but its arguments and gradients: no counter, no
  /// module's mode, no variable that names another tensor later. Its arguments share no memory with what it captures.
  /// Once two calls with like arguments have done the same, later ones then skip its C++, and their results have no
  /// history. That matters for steps of less than about 2 ms.
  bool assume_static = false;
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

/// All of a compiled function that does not depend on its type.
class Compiler {
 public:
  /// Calls the function, and lists its results.
  using Body = std::function<Listing()>;

  explicit Compiler(CompileOptions options);
  Compiler(Compiler&&) noexcept;
  Compiler& operator=(Compiler&&) noexcept;
  ~Compiler();

  /// Runs `body` and what it records, or else replays an earlier call and returns the results of that.
  std::vector<Tensor> call(const Listing& arguments, const Body& body);
  [[nodiscard]] std::int64_t trace_count() const;
  [[nodiscard]] std::string trace() const;
  Profile profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// What `compile` returns. It can be moved, and called by one thread at a time.
template <class Function>
class Compiled {
 public:
  /// As `compile`.
  explicit Compiled(Function function, CompileOptions options = {})
      : function_(std::move(function)), compiler_(options) {}

  /// Does what the function does, and returns or throws what it does.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, Arguments...>>;
    // A generic function may do something else for other types.
    detail::Listing given{.numbers = {static_cast<std::int64_t>(typeid(void(Arguments...)).hash_code())}};
    (given.add(arguments), ...);
    if constexpr (std::is_void_v<Result>) {
      compiler_.call(given, [&] {
        std::invoke(function_, std::forward<Arguments>(arguments)...);
        return detail::Listing{};
      });
    } else {
      std::optional<Result> result;
      std::vector<Tensor> replayed = compiler_.call(given, [&] {
        detail::Listing made{.is_complete = detail::is_tensor_list<Result>};
        made.add(result.emplace(std::invoke(function_, std::forward<Arguments>(arguments)...)));
        return made;
      });
      if constexpr (detail::is_tensor_list<Result>) {
        if (!result) return detail::from_list<Result>(std::move(replayed));
      }
      return Result(std::move(*result));
    }
  }

  /// How many traces have been rewritten and planned so far. In a steady loop it stops growing.
  [[nodiscard]] std::int64_t trace_count() const { return compiler_.trace_count(); }

  /// The steps that the last call ran, one a line, after rewriting. `%` marks a temporary and `@` a tensor that
  /// outlives the call. Throws Error before the first call.
  [[nodiscard]] std::string trace() const { return compiler_.trace(); }

  /// Runs the last call's steps once more, and times each alone. What they change in place, such as weights, changes
  /// again. Throws Error if that call did not run as one trace, or if a tensor that it read is gone.
  Profile profile() { return compiler_.profile(); }

 private:
  Function function_;
  detail::Compiler compiler_;
};

/// Wraps any function, such as a whole training step, so that it gives the same results in fewer kernels.
///
/// Each call runs the function's C++, but only records its ops. The first time that a record is seen it is rewritten
/// and planned; it then runs, on a GPU, as one CUDA graph. Reading a tensor's values inside runs what has been recorded
/// so far, and so splits the step in two.
template <class Function>
  requires(!std::derived_from<Function, detail::Followed>)
[[nodiscard]] Compiled<Function> compile(Function function, CompileOptions options = {}) {
  return Compiled<Function>{std::move(function), options};
}

/// The same for a module. It follows later changes to `model`, such as `eval()`. Once that is destroyed or moved from,
/// it goes on with a copy that was made here.
template <class Model>
  requires std::derived_from<std::remove_cvref_t<Model>, detail::Followed>
[[nodiscard]] auto compile(Model&& model, CompileOptions options = {}) {
  if constexpr (std::is_lvalue_reference_v<Model>) {
    return Compiled{detail::Follower{model}, options};
  } else {
    return Compiled{std::forward<Model>(model), options};
  }
}

}  // namespace autograd
