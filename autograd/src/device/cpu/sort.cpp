#include "kernels/sort.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "device/cpu.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Argsort& call) {
  const std::int64_t length = call.length;
#pragma omp parallel for schedule(static) if (call.rows > 1 && call.rows * length > parallel_grain)
  for (std::int64_t row = 0; row < call.rows; ++row) {
    std::vector<std::pair<std::uint64_t, std::int64_t>> items(length);
    kernels::dispatch(call.type, [&]<class T>(T) {
      for (std::int64_t i = 0; i < length; ++i) items[i] = {call.key<T>((row * length) + i), i};
    });
    std::sort(items.begin(), items.end());
    for (std::int64_t i = 0; i < length; ++i) call.order[(row * length) + i] = items[i].second;
  }
}

template <>
void run(const kernels::SearchSorted& call) {
#pragma omp parallel for schedule(static) if (call.rows * call.count > parallel_grain)
  for (std::int64_t i = 0; i < call.rows * call.count; ++i) {
    kernels::dispatch(call.type, [&]<class T>(T) { call.search<T>(i); });
  }
}

}  // namespace autograd::detail::cpu
