#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// Memory for temporaries, which all the programs of a function share, since they run one at a time.
class Arena {
 public:
  /// At least `bytes` on `device`. It moves when it grows.
  std::byte* reserve(std::int64_t bytes, Device device);

 private:
  std::map<int, std::shared_ptr<Storage>> block_of_device_;
};

struct ArenaPlan {
  std::vector<std::int64_t> offsets;  ///< Multiples of 256.
  std::int64_t bytes = 0;
};

/// Places the lifetimes in one block so that no two that are needed at once overlap.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes);

}  // namespace autograd::detail
