#pragma once

#include <concepts>
#include <cstdint>

namespace autograd::detail::cpu {

/// The number of elements below which starting threads costs more than it saves.
constexpr std::int64_t parallel_grain = 1 << 15;

/// The CPU's form of a kernel or a library call. Each is a specialisation, in cpu/ or beside its op.
template <class Call>
void run(const Call& call);

/// One that is a single thread's work needs none.
template <std::invocable Call>
void run(const Call& call) {
  call();
}

}  // namespace autograd::detail::cpu
