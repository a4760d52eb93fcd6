#pragma once

// What generated kernels stand on, as source text, and the host's view of their argument. They include no header,
// since NVRTC would spend longer on one than on the kernels.

#include <array>
#include <cstdint>
#include <string_view>

#include "planner/checks.hpp"

namespace cudnnxx::detail::generator {

/// How many conditions a check can watch.
inline constexpr std::size_t max_conditions = 64;

/// What a check's kernels found.
struct Findings {
  /// The slot of an output with a wrong value, or -1.
  alignas(16) std::int32_t wrong = -1;
  float got = 0;
  float expected = 0;
  std::int32_t wrote_outside = 0;
  /// Whether each condition was ever false, and ever true, beyond doubt.
  std::array<std::array<bool, 2>, max_conditions> outcomes{};
  /// Whether each output had a value that was known well enough to tell right from wrong.
  std::array<bool, max_slots> is_judged{};
};

/// The one argument of every kernel.
struct Arguments {
  void* temporaries = nullptr;
  // These three are for a check.
  Findings* findings = nullptr;
  /// The relative error that a short sum may have.
  float slack = 0;
  /// Whether NaN may stand where a number is expected, and an infinity where NaN is.
  std::int32_t spreads_nan = 0;
  /// One for each slot. A check has as many more, for where the engine wrote.
  union Cell {
    void* pointer;
    float number;
  };
  std::array<Cell, 2 * max_slots> cells;
};

/// All that is not plain C++, so that a test can run the rest on the host.
inline constexpr std::string_view instructions = R"(
float from_half(unsigned short x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
unsigned short to_half(float x) { unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
unsigned block_size() { return blockDim.x; }
void wait_for_block() { __syncthreads(); }
)";

/// Follows the definitions of `Index`, `cell_count` and `max_conditions`.
inline constexpr std::string_view prelude = R"(
using int8 = signed char;
using uint8 = unsigned char;
using int32 = int;
using int64 = long long;
struct half { unsigned short bits; };
struct bfloat16 { unsigned short bits; };
// The bits of its mantissa, its exponent's bias, and the code of its largest finite value.
template <int Digits, int Bias, int Most> struct float8 { unsigned char bits; };
using float8_e4m3 = float8<3, 7, 0x7e>;
using float8_e5m2 = float8<2, 15, 0x7b>;

struct Findings;
struct Arguments {
  char* temporaries;
  Findings* findings;
  float slack;
  int spreads_nan;
  union { char* pointer; float number; } cells[cell_count];
};

inline float infinity() { return __uint_as_float(0x7f800000U); }
inline int64 thread() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
template <class T, int Alignment> T* array(char* p) { return (T*)__builtin_assume_aligned(p, Alignment); }

template <class T> T get(T x) { return x; }
inline float get(half x) { return from_half(x.bits); }
inline float get(bfloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
template <class T> void put(T& to, T x) { to = x; }
inline void put(half& to, float x) { to.bits = to_half(x); }
inline void put(bfloat16& to, float x) {
  const unsigned bits = __float_as_uint(x);
  to.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
template <int Digits, int Bias, int Most> float get(float8<Digits, Bias, Most> x) {
  const unsigned code = x.bits & 0x7f;
  if (Bias < 15 && code > Most) return __uint_as_float(0x7fffffffU);
  return from_half((x.bits & 0x80) << 8 | code << (10 - Digits)) * (1 << (15 - Bias));
}
template <int Digits, int Bias, int Most> void put(float8<Digits, Bias, Most>& to, float x) {
  constexpr int dropped = 23 - Digits;
  constexpr float least_normal = 1.0F / (1 << (Bias - 1));
  const unsigned bits = __float_as_uint(x), size = bits & 0x7fffffff;
  const unsigned code = fabsf(x) < least_normal
      ? unsigned(rintf(fabsf(x) / least_normal * (1 << Digits)))
      : ((size + (1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped) - ((127 - Bias) << Digits);
  to.bits = x != x ? 0x7f : (bits >> 24 & 0x80) | (code < Most ? code : Most);
}

template <class T> float round_to(float x) { T narrow; put(narrow, x); return get(narrow); }
template <class T, class X> T saturate(X x) {
  constexpr T most = T(-1) > 0 ? T(-1) : T(~0ULL >> (65 - 8 * sizeof(T))), least = T(~most);
  if constexpr (X(0.5) == X(1) || X(0.5) == X(0)) return int64(x) < least ? least : int64(x) > most ? most : T(x);
  else return x != x ? 0 : x <= least ? least : x >= most ? most : T(rint(x));
}
inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }
// The normal distribution's function, and the cubic whose sigmoid is close to it.
inline float normal(float x) { return erfcf(-0.70710678F * x) / 2; }
inline float cubic(float x) { return 1.5957691F * x * (1 + 0.044715F * x * x); }
inline Index overlap(Index start, Index size, Index length) {
  return (start + size < length ? start + size : length) - (start > 0 ? start : 0);
}
// The window that starts at this position, or one that is out of range.
inline Index window_at(Index position, Index stride) { return position % stride == 0 ? position / stride : -1; }
// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". 24 bits of one word, from 0 up to 1.
inline float philox(int64 seed, int64 offset, int64 position, int word) {
  unsigned x[]{unsigned(position), unsigned(position >> 32), unsigned(offset), unsigned(offset >> 32)};
  unsigned low = seed, high = seed >> 32;
  for (int turn = 0; turn < 10; ++turn, low += 0x9E3779B9, high += 0xBB67AE85) {
    const unsigned long long p = 0xD2511F53ULL * x[0], q = 0xCD9E8D57ULL * x[2];
    x[0] = q >> 32 ^ x[1] ^ low, x[1] = q, x[2] = p >> 32 ^ x[3] ^ high, x[3] = p;
  }
  return (x[word] >> 8) * 0x1p-24F;
}

// In a check, a value and how far from it a right engine's can be.
template <class T> struct Ball { T centre; float radius; };
template <class T> T centre(T x) { return x; }
template <class T> T centre(Ball<T> x) { return x.centre; }
template <class T> float radius(T) { return 0; }
template <class T> float radius(Ball<T> x) { return x.radius; }

// Without a check, the compiler drops all but the total.
template <class T> struct Sum {
  T total = 0;
  float squares = 0, radii = 0, square_radii = 0;
  bool has_nan = false;
  template <class X> void add(X x) {
    const float size = fabsf(centre(x));
    total += centre(x), squares += size < infinity() ? size * size : 0, has_nan |= size != size;
    radii += radius(x), square_radii += radius(x) * radius(x);
  }
  // The errors of many terms do not all point one way.
  Ball<T> ball(float slack) const {
    // An infinite term may have overflowed here, and not in an engine that fuses its product with the sum.
    if (total != total && !has_nan) return {total, infinity()};
    const float size = fabsf(total), rounding = slack * ((size < infinity() ? size : 0) + 4 * sqrtf(squares));
    const bool has_underflowed = square_radii < 0x1p-110F;
    return {total, (has_underflowed ? radii : fminf(radii, 8 * sqrtf(square_radii))) + (slack > 0 ? rounding : 0)};
  }
};
template <class T, int Sign> struct Extreme {
  T total = -Sign * infinity();
  float widest = 0;
  template <class X> void add(X x) {
    if (Sign * centre(x) > Sign * total || centre(x) != centre(x)) total = centre(x);
    widest = fmaxf(widest, radius(x));
  }
  Ball<T> ball(float) const { return {total, widest}; }
};
)";

/// What a check adds to that.
inline constexpr std::string_view check_prelude = R"(
struct Findings {
  alignas(16) int wrong;
  float got, expected;
  int wrote_outside;
  bool outcomes[max_conditions][2], is_judged[cell_count];
};

template <class T> T edge(T x, bool) { return x; }
template <class T> T edge(Ball<T> x, bool upper) { return x.centre + T(upper ? x.radius : -x.radius); }
inline bool edge(Ball<bool> x, bool upper) { return x.radius > 0 ? upper : x.centre; }

template <class T> float distance(T x, T y) {
  if (x == y || (x != x && y != y)) return 0;
  if constexpr (sizeof(T) == 8 && T(0.5) == 0) return x > y ? float(0ULL + x - y) : float(0ULL + y - x);
  else return x != x || y != y ? infinity() : fabs(double(x) - double(y));
}

// f is tried at every corner of its arguments' ranges, which finds its steps and poles as well as its slopes.
template <class T, class F, class... X>
Ball<T> bound(F f, float relative, float absolute, bool needs_finite, X... x) {
  const T y = f(centre(x)...);
  const float given = (radius(x) + ... + 0.0F);
  if (!(given < infinity()) || (needs_finite && !((fabsf(centre(x)) < infinity()) && ...))) return {y, infinity()};
  float reach = 0;
#pragma unroll 1
  for (int corner = 0; given > 0 && corner < 1 << sizeof...(X); ++corner) {
    int bit = 0;
    reach = fmaxf(reach, distance(f(edge(x, corner >> bit++ & 1)...), y));
  }
  return {y, reach + (fabsf(y) < infinity() ? relative * fabsf(y) + absolute : 0)};
}

template <class X> X watch(const Arguments& m, int condition, X x) {
  if (condition >= max_conditions || radius(x) > 0) return x;
  if (bool& is_seen = m.findings->outcomes[condition][centre(x)]; !is_seen) is_seen = true;
  return x;
}

// Leaves all-ones bytes in place of what it has judged.
template <class T, class X> void judge(const Arguments& m, int slot, T& written, X x) {
  const auto got = get(written), expected = centre(x);
  for (unsigned i = 0; i < sizeof(T); ++i) ((unsigned char*)&written)[i] = 0xff;
  const float size = fabsf(expected);
  const bool is_excused = got != got ? m.spreads_nan || size == infinity()
                                     : m.spreads_nan && expected != expected && fabsf(got) == infinity();
  Findings& found = *m.findings;
  if (distance(got, expected) > radius(x) && !is_excused) {
    struct alignas(16) Miss { int wrong; float got, expected; int wrote_outside; };
    *(Miss*)&found = {slot, float(got), float(expected), 0};
  }
  if (radius(x) <= size / 8 && !found.is_judged[slot]) found.is_judged[slot] = true;
}

extern "C" __global__ void scan(const int64* words, int64 count, Findings* findings) {
  if (thread() < count && words[thread()] != -1) findings->wrote_outside = 1;
}
)";

}  // namespace cudnnxx::detail::generator
