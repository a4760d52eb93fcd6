#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "autograd/state_dict.hpp"
#include "autograd/tensor.hpp"

namespace autograd::data {

/// One example, or a batch of them. It has any of an input, a target and further fields, and at least one.
/// `auto [input, target] = example` names the first two.
struct Example {
  Tensor input{};
  Tensor target{};
  StateDict fields{};  ///< Under any names but "input" and "target", which stand for those above.

  /// For structured bindings.
  template <std::size_t Index, std::convertible_to<const Example&> Self>
  [[nodiscard]] friend auto&& get(Self&& example) noexcept {
    return std::forward<Self>(example).*(Index == 0 ? &Example::input : &Example::target);
  }
};

}  // namespace autograd::data

/// @cond
template <>
struct std::tuple_size<autograd::data::Example> : std::integral_constant<std::size_t, 2> {};
template <std::size_t Index>
struct std::tuple_element<Index, autograd::data::Example> : std::type_identity<autograd::Tensor> {};
/// @endcond
