// The GPU's forms of the `Row` that kernels/rows.hpp describes. A team of threads shares each row: x of the block runs
// along it, and y over teams. A team is a power of two of a warp's threads, or a whole block.
#pragma once

#include <functional>
#include <limits>

#include "device.cuh"
#include "kernels/rows.hpp"

namespace kernels {

constexpr int largest_team = 512;

#define KERNELS_PACK_OPERATOR(op)                                                                    \
  template <class T, int Width>                                                                      \
  __device__ __forceinline__ Pack<T, Width> operator op(Pack<T, Width> a, const Pack<T, Width>& b) { \
    _Pragma("unroll") for (int i = 0; i < Width; ++i) a.lanes[i] = a.lanes[i] op b.lanes[i];         \
    return a;                                                                                        \
  }                                                                                                  \
  template <class T, int Width>                                                                      \
  __device__ __forceinline__ Pack<T, Width> operator op(const Pack<T, Width>& a, T b) {              \
    return a op repeat<Width>(b);                                                                    \
  }
KERNELS_PACK_OPERATOR(+)
KERNELS_PACK_OPERATOR(-)
KERNELS_PACK_OPERATOR(*)
#undef KERNELS_PACK_OPERATOR

/// Combines `values` from each thread of a team, lane by lane, and gives the result to all of them.
template <class T, int Count, class Combine>
__device__ __forceinline__ Pack<T, Count> across_team(Pack<T, Count> values, T identity, Combine combine) {
  const auto across_threads = [&](unsigned members, unsigned count) {
    for (unsigned distance = count / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (T& value : values.lanes) value = combine(value, __shfl_xor_sync(members, value, distance));
    }
    return values;
  };
  if (blockDim.x < warp_size) {
    return across_threads(((1U << blockDim.x) - 1) << (threadIdx.y * blockDim.x % warp_size), blockDim.x);
  }
  across_threads(~0U, warp_size);
  if (blockDim.x == warp_size) return values;

  constexpr unsigned most_warps = largest_team / warp_size;
  constexpr unsigned few_warps = 4;
  __shared__ Pack<T, Count> of_warp[most_warps];
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = values;
  __syncthreads();
  const bool few = blockDim.x <= few_warps * warp_size;
  const unsigned warp = threadIdx.x % (few ? few_warps : most_warps);
  values = warp < blockDim.x / warp_size ? of_warp[warp] : repeat<Count>(identity);
  __syncthreads();
  return few ? across_threads(~0U, few_warps) : across_threads(~0U, most_warps);
}

/// Calls `body` with a pointer to element `at` of an array whose compute type is `T`.
template <class T, class Pointer, class Body>
__device__ __forceinline__ auto with_element(const RowArray<Pointer>& array, std::int64_t at, const Body& body) {
  const auto first = [&]<class Element>(Element) {
    return static_cast<std::conditional_t<std::is_same_v<Pointer, void*>, Element, const Element>*>(array.data) + at;
  };
  if constexpr (std::is_same_v<T, float>) {
    if (array.type == Type::bfloat16) return body(first(BFloat16{}));
    if (array.type == Type::float16) return body(first(Half{}));
  }
  return body(first(T{}));
}

template <class T, int Width>
__device__ __forceinline__ void store_at(const RowOutput& output, std::int64_t at, const Pack<T, Width>& values) {
  with_element<T>(output, at, [&](auto* target) { store(target, values); });
}

/// A row of which each thread holds up to `Held` packs of `Width` elements in registers: at most 16 bytes of
/// each array in a pack. With a `Held` of 0 the row can be of any length, and each pass reads it again.
template <class Call, class T, int Width, int Held>
class TeamRow {
 public:
  using Values = Pack<T, Width>;

  /// Which of a thread's packs, and the column at which it starts.
  struct Position {
    int slot;
    std::conditional_t<Held == 0, std::int64_t, int> column;
  };

  std::int64_t index;

  __device__ __forceinline__ TeamRow(const Call& call, std::int64_t team, std::int64_t teams)
      : index(team),
        call_(call),
        team_(team),
        teams_(teams),
        start_(team * call.rows.length),
        jump_(teams * call.rows.length) {
    if constexpr (Held == 0) store_sums();
  }

  /// Moves to the team's next row, if it has one.
  __device__ __forceinline__ bool advance() {
    index += teams_;
    start_ += jump_;
    return index < call_.rows.count;
  }

  /// Writes this team's part of the column sums.
  __device__ __forceinline__ void finish() const {
    if constexpr (Held > 0) store_sums();
  }

  __device__ __forceinline__ bool leads() const { return threadIdx.x == 0; }

  template <class F>
  static __device__ __forceinline__ Values map(Values values, const F& f) {
#pragma unroll
    for (T& lane : values.lanes) lane = f(lane);
    return values;
  }

  __device__ __forceinline__ auto read(const RowInput& input) const {
    if constexpr (Held == 0) {
      return [input, start = start_](Position at) {
        if (input.data == nullptr) return Values{};
        return with_element<T>(input, start + at.column, [](const auto* source) { return load<T, Width>(source); });
      };
    } else {
      // The bits are converted only where they are used, so a thread starts all of its loads before it waits for one.
      std::array<uint4, Held> held{};
      if (input.data != nullptr) {
        with_element<T>(input, start_, [&]<class Element>(const Element* source) {
          each([&](Position at) { held[at.slot] = fetch(source + at.column); });
          if (has_next()) each([&](Position at) { prefetch(source + jump_ + at.column); });
        });
      }
      return [held, type = input.type](Position at) { return unpack(held[at.slot], type); };
    }
  }

  /// Only rows of a half type need it: they take as long to compute as wider ones, with half as many bytes in flight.
  __device__ __forceinline__ void read_ahead(const RowInput& input) const {
    if constexpr (Width == 8) {
      constexpr std::int64_t distance = 1 << 21;
      if (start_ + distance + call_.rows.length > call_.rows.count * call_.rows.length) return;
      each([&](Position at) { prefetch(static_cast<const Half*>(input.data) + start_ + distance + at.column); });
    }
  }

  template <class F>
  __device__ __forceinline__ auto keep(const F& f) const {
    if constexpr (Held == 0) {
      return f;
    } else {
      std::array<Values, Held> held{};
      each([&](Position at) { held[at.slot] = f(at); });
      return [held](Position at) { return held[at.slot]; };
    }
  }

  __device__ __forceinline__ auto shared(const void* vector, T absent) const {
    return [values = static_cast<const T*>(vector), absent](Position at) {
      return values == nullptr ? repeat<Width>(absent) : load<T, Width>(values + at.column);
    };
  }

  __device__ __forceinline__ T entry(const void* table) const {
    const T* const own = static_cast<const T*>(table) + index;
    if (has_next()) prefetch(own + teams_);
    return *own;
  }

  template <class F>
  __device__ __forceinline__ T sum(const F& f) const {
    return reduce(0, std::plus<T>{}, f).lanes[0];
  }

  template <class F, class G>
  __device__ __forceinline__ std::array<T, 2> sums(const F& f, const G& g) const {
    const Pack<T, 2> both = reduce(0, std::plus<T>{}, f, g);
    return {both.lanes[0], both.lanes[1]};
  }

  template <class F>
  __device__ __forceinline__ T max(const F& f) const {
    return reduce(-std::numeric_limits<T>::infinity(), [](T a, T b) { return fmax(a, b); }, f).lanes[0];
  }

  template <class F>
  __device__ __forceinline__ void write(const RowOutput& output, const F& f) const {
    if (output.data == nullptr) return;
    each([&](Position at) { store_at(output, start_ + at.column, f(at)); });
  }

  template <int K, class F>
  __device__ __forceinline__ void accumulate(const F& f) {
    if constexpr (Held > 0) {
      each([&](Position at) { sums_[K][at.slot] = sums_[K][at.slot] + f(at); });
    } else if (call_.sums.totals[K].data != nullptr) {
      each([&](Position at) { store(partial(K) + at.column, load<T, Width>(partial(K) + at.column) + f(at)); });
    }
  }

 private:
  static constexpr int sum_count = column_sum_count<Call>;

  template <class Element>
  static __device__ __forceinline__ uint4 fetch(const Element* source) {
    if constexpr (Width * sizeof(Element) == sizeof(uint2)) {
      const uint2 pair = *reinterpret_cast<const uint2*>(source);
      return {pair.x, pair.y, 0, 0};
    } else {
      return *reinterpret_cast<const uint4*>(source);
    }
  }

  static __device__ __forceinline__ Values unpack(uint4 bits, Type type) {
    const std::uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
    Values values;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const auto half = static_cast<std::uint16_t>(words[i / 2] >> (16 * (i % 2)));
      values.lanes[i] = type == Type::float16    ? convert<float>(Half{half})
                        : type == Type::bfloat16 ? __uint_as_float(std::uint32_t{half} << 16U)
                                                 : __uint_as_float(words[i % 4]);
    }
    return values;
  }

  template <class Visit>
  __device__ __forceinline__ void each(const Visit& visit) const {
    if constexpr (Held == 0) {
#pragma unroll 2
      for (std::int64_t column = threadIdx.x * Width; column < call_.rows.length; column += blockDim.x * Width) {
        visit(Position{0, column});
      }
    } else {
#pragma unroll
      for (int slot = 0; slot < Held; ++slot) {
        const int column = ((slot * blockDim.x) + threadIdx.x) * Width;
        if (column < static_cast<int>(call_.rows.length)) visit(Position{slot, column});
      }
    }
  }

  /// A team that sums columns takes many rows in turn, and too few such teams fit on a GPU to keep its memory busy
  /// while they compute. So each asks for its next row early.
  __device__ __forceinline__ bool has_next() const { return sum_count > 0 && index + teams_ < call_.rows.count; }

  template <class Combine, class... F>
  __device__ __forceinline__ Pack<T, sizeof...(F)> reduce(T identity, Combine combine, const F&... f) const {
    const auto own = [&](const auto& function) {
      T result = identity;
      each([&](Position at) {
        const Values values = function(at);
#pragma unroll
        for (const T lane : values.lanes) result = combine(result, lane);
      });
      return result;
    };
    return across_team(Pack<T, sizeof...(F)>{{own(f)...}}, identity, combine);
  }

  __device__ __forceinline__ T* partial(int k) const {
    return static_cast<T*>(call_.sums.partials) + (((team_ * sum_count) + k) * call_.rows.length);
  }

  __device__ __forceinline__ void store_sums() const {
    if constexpr (sum_count > 0) {
#pragma unroll
      for (int k = 0; k < sum_count; ++k) {
        if (call_.sums.totals[k].data == nullptr) continue;
        each([&](Position at) { store(partial(k) + at.column, sums_[k][at.slot]); });
      }
    }
  }

  const Call& call_;
  std::int64_t team_;
  std::int64_t teams_;
  std::int64_t start_;  ///< Of the row, in each array.
  std::int64_t jump_;   ///< From there to the team's next row.
  Values sums_[std::max(sum_count, 1)][std::max(Held, 1)]{};
};

}  // namespace kernels
