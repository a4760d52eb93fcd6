// The arguments and results of a compiled function as lists.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd::detail {

template <class Value>
constexpr bool is_tuple = false;
template <class... Parts>
constexpr bool is_tuple<std::tuple<Parts...>> = true;
template <class First, class Second>
constexpr bool is_tuple<std::pair<First, Second>> = true;

/// The tensors and numbers among some values.
struct Listing {
  std::vector<Tensor> tensors{};
  std::vector<std::int64_t> numbers{};  ///< Their bits, and the length of each range.
  bool is_complete = true;              ///< Whether the values hold nothing else.

  template <class Value>
  void add(const Value& value) {
    if constexpr (std::same_as<Value, Tensor>) {
      tensors.push_back(value);
    } else if constexpr (std::floating_point<Value>) {
      numbers.push_back(std::bit_cast<std::int64_t>(static_cast<double>(value)));
    } else if constexpr (std::integral<Value> || std::is_enum_v<Value>) {
      numbers.push_back(static_cast<std::int64_t>(value));
    } else if constexpr (requires {
                           requires std::ranges::sized_range<const Value>;
                           requires std::same_as<std::ranges::range_value_t<const Value>, Tensor>;
                         }) {
      numbers.push_back(std::ranges::ssize(value));
      tensors.insert(tensors.end(), std::ranges::begin(value), std::ranges::end(value));
    } else if constexpr (is_tuple<Value>) {
      std::apply([&](const auto&... parts) { (add(parts), ...); }, value);
    } else {
      is_complete = false;
    }
  }
};

template <class Result>
constexpr bool is_tensor_list = std::same_as<Result, Tensor> || std::same_as<Result, std::vector<Tensor>>;
template <std::size_t Count>
constexpr bool is_tensor_list<std::array<Tensor, Count>> = true;
template <std::same_as<Tensor>... Parts>
constexpr bool is_tensor_list<std::tuple<Parts...>> = true;
template <>
inline constexpr bool is_tensor_list<std::pair<Tensor, Tensor>> = true;

template <class Result>
  requires is_tensor_list<Result>
Result from_list(std::vector<Tensor>&& list) {
  if constexpr (std::same_as<Result, Tensor>) {
    return std::move(list.front());
  } else if constexpr (std::same_as<Result, std::vector<Tensor>>) {
    return std::move(list);
  } else {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Result{std::move(list[I])...};
    }(std::make_index_sequence<std::tuple_size_v<Result>>{});
  }
}

}  // namespace autograd::detail
