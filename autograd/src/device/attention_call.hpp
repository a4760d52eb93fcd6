#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "autograd/dtype.hpp"

namespace autograd::detail {

/// One pass of attention over nonempty arrays. Each gradient is laid out as its array is.
struct AttentionCall {
  enum class Pass : std::uint8_t { inference, training, backward };

  /// (batch, heads, length, head size), or for a bias (batch, heads, queries, keys) with 1 where it is shared. The last
  /// stride is 1.
  struct Array {
    std::array<std::int64_t, 4> sizes{};
    std::array<std::int64_t, 4> strides{};

    /// The elements from the first to the last, gaps included.
    [[nodiscard]] std::int64_t span() const {
      std::int64_t last = 0;
      for (std::size_t d = 0; d < sizes.size(); ++d) last += (sizes[d] - 1) * strides[d];
      return last + 1;
    }
    friend auto operator<=>(const Array&, const Array&) = default;
  };

  struct Problem {
    Pass pass{};
    DType dtype{};
    Array q{};
    Array k{};
    Array v{};  ///< With the heads of k.
    Array y{};
    bool has_bias = false;
    Array bias{};
    bool causal = false;
    double scale = 1;
    double dropout = 0;
    bool learns_bias = false;  ///< Whether the backward pass gives its gradient.

    friend auto operator<=>(const Problem&, const Problem&) = default;
  };

  Problem problem{};
  /// If set, nothing runs: the pass is only planned, and this is told whether the device has a kernel for it.
  bool* supported = nullptr;
  const void* q = nullptr;
  const void* k = nullptr;
  const void* v = nullptr;
  const void* bias = nullptr;
  const void* seed = nullptr;  ///< One int64, with dropout.
  void* y = nullptr;
  void* log_sum_exp = nullptr;  ///< One value of the compute type for each query of each head; not in inference.
  const void* dy = nullptr;
  void* dq = nullptr;
  void* dk = nullptr;
  void* dv = nullptr;
  void* dbias = nullptr;
};

}  // namespace autograd::detail
