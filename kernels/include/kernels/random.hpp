#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"): 128 random bits for each counter.
KERNELS_PORTABLE std::array<std::uint64_t, 2> philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  const auto lower = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const auto upper = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32U); };
  std::array<std::uint32_t, 4> x{lower(low), upper(low), lower(high), upper(high)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x[2];
    x = {upper(second) ^ x[1] ^ (lower(key) + (round * 0x9E3779B9U)), lower(second),
         upper(first) ^ x[3] ^ (upper(key) + (round * 0xBB67AE85U)), lower(first)};
  }
  return {(std::uint64_t{x[1]} << 32U) | x[0], (std::uint64_t{x[3]} << 32U) | x[2]};
}

/// Fills a packed array with random numbers. Element i depends only on i and `state`, which the caller advances.
struct Random {
  enum class Distribution : std::uint8_t {
    uniform,  ///< Reals in [0, 1).
    normal,   ///< Reals of mean 0 and variance 1.
    integer,  ///< Whole numbers in [low, high).
  };

  Distribution distribution{};
  std::int64_t low = 0;
  std::int64_t high = 0;
  const std::int64_t* state = nullptr;  ///< The seed and the number of earlier draws, beside the output in memory.
  std::int64_t count = 0;
  void* output = nullptr;
  Type type{};

  /// Element `index` of the output.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE T draw(std::int64_t index) const {
    const auto bits = philox(state[0], index, state[1]);
    if constexpr (Real<T>) {
      using W = Wide<T>;
      constexpr int wide_digits = std::numeric_limits<W>::digits;
      if (distribution == Distribution::uniform) {
        // No more digits than T holds, or rounding could give 1.
        constexpr int narrow_digits = std::is_same_v<T, Half> ? 11 : 8;
        return convert<T>(fraction<W>(bits[0], Narrow<T> ? narrow_digits : wide_digits));
      }
      if (distribution == Distribution::normal) {
        const W radius = std::sqrt(-2 * std::log(1 - fraction<W>(bits[0], wide_digits)));
        return convert<T>(radius * std::cos(2 * std::numbers::pi_v<W> * fraction<W>(bits[1], wide_digits)));
      }
    }
    const auto start = static_cast<std::uint64_t>(low);
    return convert<T>(static_cast<std::int64_t>(start + (bits[0] % (static_cast<std::uint64_t>(high) - start))));
  }

 private:
  template <class W>
  static KERNELS_PORTABLE W fraction(std::uint64_t bits, unsigned digits) {
    return static_cast<W>(bits >> (64U - digits)) / static_cast<W>(std::uint64_t{1} << digits);
  }
};

void launch(const Random& args, const Queue& queue);

}  // namespace kernels
