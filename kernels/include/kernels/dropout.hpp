#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"
#include "kernels/random.hpp"

namespace kernels {

/// Zeroes some elements of a packed, 16-byte aligned array and scales the rest. Which ones depends only on their
/// positions and `state`, so the gradient is the same call and no mask is stored. With a `type` of uint8 it
/// reads no `x`, and writes `count` bytes of the mask.
struct Dropout {
  /// The neighbours that share one draw of the generator.
  static constexpr int group = 4;

  Type type{};
  std::int64_t count = 0;
  std::uint64_t threshold = 0;  ///< The probability of a zero, times 2^32.
  double scale = 1;
  const std::int64_t* state = nullptr;  ///< As in `Random`.
  const void* x = nullptr;
  void* y = nullptr;

  /// What each element of group `index` is multiplied by.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE std::array<T, group> factors(std::int64_t index) const {
    const auto bits = philox(state[0], index, state[1]);
    const auto factor = [&](std::uint64_t word) {
      return (word & 0xffffffffU) < threshold ? 0 : static_cast<T>(scale);
    };
    return {factor(bits[0]), factor(bits[0] >> 32U), factor(bits[1]), factor(bits[1] >> 32U)};
  }

  /// Writes a bit for each element of two groups, which is set if it is kept.
  KERNELS_PORTABLE void mask(std::int64_t byte) const {
    unsigned bits = 0;
    for (unsigned half = 0; half < 2; ++half) {
      const auto kept = factors<float>((2 * byte) + half);
      for (unsigned i = 0; i < group; ++i) bits |= kept[i] != 0 ? 1U << ((half * group) + i) : 0U;
    }
    static_cast<std::uint8_t*>(y)[byte] = static_cast<std::uint8_t>(bits);
  }

  /// Does group `index`, which may be a short last one, an element at a time.
  template <class T>
  KERNELS_PORTABLE void apply(std::int64_t index) const {
    const auto mask = factors<Wide<T>>(index);
    for (int i = 0; i < group; ++i) {
      const std::int64_t at = (index * group) + i;
      if (at < count) static_cast<T*>(y)[at] = convert<T>(convert<Wide<T>>(static_cast<const T*>(x)[at]) * mask[i]);
    }
  }
};

void launch(const Dropout& args, const Queue& queue);

}  // namespace kernels
