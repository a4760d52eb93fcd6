#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {
namespace detail {

/// The traces of one function, with its arguments and results as lists.
class TraceCache {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  TraceCache();
  TraceCache(TraceCache&&) noexcept;
  TraceCache& operator=(TraceCache&&) noexcept;
  ~TraceCache();

  std::vector<Tensor> call(const Function& function, std::span<const Tensor> arguments);

 private:
  struct Entry;
  std::vector<std::unique_ptr<Entry>> entries_;
};

template <class Result>
std::vector<Tensor> to_list(Result result) {
  if constexpr (std::same_as<Result, Tensor>) {
    return {std::move(result)};
  } else if constexpr (std::same_as<Result, std::vector<Tensor>>) {
    return result;
  } else {
    static_assert(
        requires { std::tuple_size<Result>::value; },
        "a compiled function returns nothing, a Tensor, or a vector, array, pair or tuple of Tensors");
    return std::apply([](auto&... tensors) { return std::vector<Tensor>{std::move(tensors)...}; }, result);
  }
}

template <class Result>
Result from_list(std::vector<Tensor>&& list) {
  if constexpr (std::same_as<Result, Tensor>) {
    return std::move(list.front());
  } else if constexpr (std::same_as<Result, std::vector<Tensor>>) {
    return std::move(list);
  } else if constexpr (!std::is_void_v<Result>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Result{std::move(list[I])...};
    }(std::make_index_sequence<std::tuple_size_v<Result>>{});
  }
}

}  // namespace detail

/// What `compile` returns. It can be moved, and called by one thread at a time.
template <class Function>
class Compiled {
 public:
  explicit Compiled(Function function) : function_(std::move(function)) {}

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

 private:
  Function function_;
  detail::TraceCache traces_;
};

/// Wraps a function of tensors, such as a whole training step. It is traced once for each combination of argument
/// shapes and types, and the trace is replayed: on a GPU, as one CUDA graph.
///
/// A replay sees the present values of the tensors that the function uses, the learning rate and the random state. It
/// does not run the function's own C++ again, so ordinary variables are frozen as they were. Reading a tensor's values
/// while tracing throws.
template <class Function>
[[nodiscard]] Compiled<Function> compile(Function function) {
  return Compiled<Function>{std::move(function)};
}

}  // namespace autograd
