#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "autograd/detail/checkpoint_scope.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// `function(arguments...)`, without keeping what its operations save for their gradients: the backward pass runs it
/// again, with the same random numbers and autocast, as torch.utils.checkpoint does. `function`, which may be a module,
/// is kept until then, so what it captures by reference must last as long.
template <class Callable, std::same_as<Tensor>... Arguments>
auto checkpoint(Callable function, const Arguments&... arguments) {
  const auto kept = std::make_shared<Callable>(std::move(function));
  const auto again = [kept]([[maybe_unused]] const std::vector<Tensor>& list) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      static_cast<void>((*kept)(list[I]...));
    }(std::index_sequence_for<Arguments...>{});
  };
  const detail::CheckpointScope scope{again, {arguments...}};
  return (*kept)(arguments...);
}

}  // namespace autograd
