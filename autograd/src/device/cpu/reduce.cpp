#include <algorithm>
#include <vector>

#include "device/cpu.hpp"
#include "kernels/reduce.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Reduce;

/// Neighbouring outputs are reduced side by side, so that the input is read in the order in which it lies.
template <class State, class T>
void reduce(const Reduce& call) {
  constexpr std::int64_t side_by_side = 128;
  const std::int64_t across = kernels::ceil_div(call.inner, side_by_side);
#pragma omp parallel for schedule(static) if (call.outer * call.length * call.inner > parallel_grain)
  for (std::int64_t task = 0; task < call.outer * across; ++task) {
    const std::int64_t outer = task / across;
    const std::int64_t first = task % across * side_by_side;
    const std::int64_t count = std::min(side_by_side, call.inner - first);
    const T* x = static_cast<const T*>(call.input) + (outer * call.length * call.inner) + first;
    std::vector<State> states(count);
    if (call.inner == 1) {
      for (std::int64_t i = 0; i < call.length; ++i) states[0].take(call, x[i], i);
    } else {
      for (std::int64_t i = 0; i < call.length; ++i, x += call.inner) {
        for (std::int64_t j = 0; j < count; ++j) states[j].take(call, x[j], i);
      }
    }
    for (std::int64_t j = 0; j < count; ++j) states[j].finish(call, (outer * call.inner) + first + j);
  }
}

}  // namespace

template <>
void run(const Reduce& call) {
  kernels::dispatch(call.input_type, [&]<class T>(T) {
    // A long sum taken in order would lose too much in float.
    using Wide = std::conditional_t<kernels::Real<T>, double, std::int64_t>;
    kernels::dispatch_state<Wide>(call.kind, [&]<class State>(State) { reduce<State, T>(call); });
  });
}

}  // namespace autograd::detail::cpu
