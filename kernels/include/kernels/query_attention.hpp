#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Attention of one query for each head, as in decoding, on a GPU. A key whose bias is minus infinity is not read, so
/// the empty part of a cache costs little.
struct QueryAttention {
  static constexpr std::int64_t largest_head = 256;

  /// (batch, heads, length, head size). It is 16-byte aligned, with strides in multiples of 8, unless it is the bias.
  struct Array {
    void* data = nullptr;
    std::int64_t batch_stride = 0;
    std::int64_t head_stride = 0;
    std::int64_t key_stride = 0;
  };

  Type type{};  ///< float32 or a half type.
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t keys = 0;
  std::int64_t head_size = 0;  ///< A multiple of 8.
  float scale = 1;
  Array q{};
  Array k{};
  Array v{};
  Array y{};
  Array bias{};  ///< Optional.

  /// If not null, `new_k` and `new_v` are first copied to this position of `k` and `v`. One out of range is a fault.
  const std::int64_t* position = nullptr;
  Array new_k{};
  Array new_v{};
};

void launch(const QueryAttention& args, const Queue& queue);

}  // namespace kernels
