#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// Memory that a result borrows. It is free for another call once nothing else holds `memory`.
struct Loan {
  std::shared_ptr<Storage> memory;
};

/// The memory that all the programs of a function share, since they run one at a time.
class Arena {
 public:
  /// At least `bytes` on `device`. It moves when it grows.
  std::byte* reserve(std::int64_t bytes, Device device);

  /// Gives that back, for steps that run eagerly.
  void release() { block_of_device_.clear(), last_user = 0; }

  /// For a program's `nth` result of that size: what another program has for its own, if that is free.
  std::shared_ptr<Loan> lend(std::int64_t bytes, std::size_t nth, Device device);

  std::uint64_t last_user = 0;  ///< The program whose values it holds.

 private:
  std::map<std::tuple<int, std::int64_t, std::size_t>, std::weak_ptr<Loan>> loans_;
  std::map<int, std::shared_ptr<Storage>> block_of_device_;
};

struct ArenaPlan {
  std::vector<std::int64_t> offsets;              ///< Multiples of 256.
  std::vector<std::optional<std::size_t>> hosts;  ///< For a lifetime that is not in the block, the host that it is in.
  std::int64_t bytes = 0;
};

/// Places the lifetimes so that no two that are needed at once overlap: in one block, or in the memory of `hosts`
/// before those begin.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes, const std::vector<Lifetime>& hosts = {});

}  // namespace autograd::detail
