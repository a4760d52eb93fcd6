// The results of a compiled function as one list, and back.
#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd::detail {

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

}  // namespace autograd::detail
