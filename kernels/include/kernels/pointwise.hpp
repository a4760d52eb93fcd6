#pragma once

#include <array>
#include <cstdint>

#include "kernels/functions.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// `output = function(inputs...)` over a strided grid. Operands may differ in type: each is converted to `compute`.
/// The output may be one of the inputs, and must not overlap them in any other way.
struct Pointwise {
  static constexpr int max_rank = 8;
  static constexpr int max_arity = 3;
  /// One value for each dimension, the innermost first.
  using Extents = std::array<std::int64_t, max_rank>;

  struct Input {
    const void* data = nullptr;  ///< Null for a constant, which is `real` or `integer` according to `compute`.
    Type type{};
    Extents strides{};  ///< In elements. Zero broadcasts, and a negative stride walks backwards.
    double real = 0;
    std::int64_t integer = 0;

    template <class T>
    [[nodiscard]] KERNELS_PORTABLE T constant() const {
      return Real<T> ? static_cast<T>(real) : static_cast<T>(integer);
    }
  };

  struct Output {
    void* data = nullptr;
    Type type{};
    Extents strides{};
  };

  Function function{};
  Type compute{};  ///< float32, float64 or int64.
  int rank = 1;    ///< At least 1.
  Extents sizes{};
  std::array<Input, max_arity> inputs{};
  Output output{};

  [[nodiscard]] std::int64_t count() const {
    std::int64_t product = 1;
    for (int d = 0; d < rank; ++d) product *= sizes[d];
    return product;
  }
};

void launch(const Pointwise& args, const Queue& queue);

}  // namespace kernels
