#pragma once

#include <cstdint>

#include "autograd/distributed/process_group.hpp"

namespace autograd::detail {

/// One collective over a packed array.
struct Exchange {
  enum class Kind : std::uint8_t { all_reduce, broadcast, all_gather };

  Kind kind{};
  distributed::ReduceOp op{};  ///< Of an all-reduce. It is `min` or `max` for booleans.
  int root = 0;                ///< Of a broadcast.
  DType dtype{};
  std::int64_t count = 0;
  void* data = nullptr;
  void* gathered = nullptr;  ///< For an all-gather, room for every rank's array.

  [[nodiscard]] std::int64_t bytes() const { return count * element_size(dtype); }

  friend bool operator==(const Exchange&, const Exchange&) = default;
};

/// Carries the exchanges of one device.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual void run(const Exchange& exchange) const = 0;
  /// Whether it only queues work on the GPU, so that a CUDA graph can hold it.
  [[nodiscard]] virtual bool is_capturable() const = 0;
};

}  // namespace autograd::detail
