#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace autograd::detail {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct ArenaPlan {
  std::vector<std::int64_t> offsets;  ///< Multiples of 256.
  std::int64_t bytes = 0;
};

/// Places the lifetimes in one block so that no two that are needed at once overlap.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes);

}  // namespace autograd::detail
