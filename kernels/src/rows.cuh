// The GPU's forms of the `Row` that kernels/rows.hpp describes. A team of threads shares each row: x of the block runs
// along it, and y over teams. A team is a power of two of a warp's threads, or a whole block.
#pragma once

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

/// Combines one value from each thread of a team, and gives the result to all of them.
template <class T, class Combine>
__device__ __forceinline__ T across_team(T value, T identity, Combine combine) {
  const unsigned lane = ((threadIdx.y * blockDim.x) + threadIdx.x) % warp_size;
  const unsigned members = blockDim.x < warp_size ? ((1U << blockDim.x) - 1) << (lane & ~(blockDim.x - 1)) : ~0U;
  const auto across_members = [&](T own) {
#pragma unroll
    for (unsigned distance = warp_size / 2; distance > 0; distance /= 2) {
      if (distance < blockDim.x) own = combine(own, __shfl_xor_sync(members, own, distance));
    }
    return own;
  };
  value = across_members(value);
  if (blockDim.x <= warp_size) return value;

  __shared__ T of_warp[largest_team / warp_size];
  if (lane == 0) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = lane < blockDim.x / warp_size ? of_warp[lane] : identity;
  __syncthreads();
  return across_members(value);
}

/// Up to 16 bytes of a row as they lie in memory. Unpacking is apart from fetching, so that a thread can start all of
/// its loads before it waits for one, although it learns their types only at run time. A `Width` of 8 is for half
/// types.
template <class T, int Width>
struct Fetched {
  uint4 bits{};

  Fetched() = default;

  __device__ __forceinline__ Fetched(const RowInput& input, std::int64_t at) {
    if (input.data == nullptr) return;
    const bool narrow = std::is_same_v<T, float> && (Width == 8 || input.type != Type::float32);
    narrow ? fetch<Half>(input, at) : fetch<T>(input, at);
  }

  __device__ __forceinline__ Pack<T, Width> unpack(Type type) const {
    if constexpr (std::is_same_v<T, double>) {
      return {{__hiloint2double(bits.y, bits.x)}};
    } else {
      const std::uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
      const auto half = [&](int i) { return static_cast<std::uint16_t>(words[i / 2] >> (16 * (i % 2))); };
      if (type == Type::bfloat16) return lanes([&](int i) { return __uint_as_float(std::uint32_t{half(i)} << 16U); });
      if (Width == 8 || type == Type::float16) return lanes([&](int i) { return convert<float>(Half{half(i)}); });
      return lanes([&](int i) { return __uint_as_float(words[i % 4]); });
    }
  }

 private:
  template <class Element>
  __device__ __forceinline__ void fetch(const RowInput& input, std::int64_t at) {
    const void* const first = static_cast<const Element*>(input.data) + at;
    constexpr int bytes = Width * sizeof(Element);
    if constexpr (bytes == 2) bits.x = *static_cast<const std::uint16_t*>(first);
    if constexpr (bytes == 4) bits.x = *static_cast<const std::uint32_t*>(first);
    if constexpr (bytes == 16) bits = *static_cast<const uint4*>(first);
    if constexpr (bytes == 8) {
      const uint2 pair = *static_cast<const uint2*>(first);
      bits.x = pair.x;
      bits.y = pair.y;
    }
  }

  template <class Lane>
  static __device__ __forceinline__ Pack<T, Width> lanes(const Lane& lane) {
    Pack<T, Width> result;
#pragma unroll
    for (int i = 0; i < Width; ++i) result.lanes[i] = lane(i);
    return result;
  }
};

/// A row of which each thread holds up to `Held` packs of `Width` elements in registers. With a `Held` of 0 the row can
/// be of any length, and each pass reads it again.
template <class Call, class T, int Width, int Held>
class TeamRow {
 public:
  using Values = Pack<T, Width>;

  /// Which of a thread's packs, and the column at which it starts.
  struct Position {
    int slot;
    std::conditional_t<Held == 0, std::int64_t, int> column;
  };

  std::int64_t index = 0;

  __device__ __forceinline__ TeamRow(const Call& call, std::int64_t team) : call_(call), team_(team) {
    if constexpr (Held == 0) store_sums();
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
    const std::int64_t start = index * call_.rows.length;
    if constexpr (Held == 0) {
      return [input, start](Position at) { return Fetched<T, Width>{input, start + at.column}.unpack(input.type); };
    } else {
      std::array<Fetched<T, Width>, Held> held{};
      each([&](Position at) { held[at.slot] = Fetched<T, Width>{input, start + at.column}; });
      return [held, type = input.type](Position at) { return held[at.slot].unpack(type); };
    }
  }

  __device__ __forceinline__ auto shared(const void* vector, T absent) const {
    return [values = static_cast<const T*>(vector), absent](Position at) {
      return values == nullptr ? repeat<Width>(absent) : load<T, Width>(values + at.column);
    };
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

  template <class F>
  __device__ __forceinline__ T sum(const F& f) const {
    return reduce(f, 0, [](T a, T b) { return a + b; });
  }

  template <class F>
  __device__ __forceinline__ T max(const F& f) const {
    return reduce(f, -std::numeric_limits<T>::infinity(), [](T a, T b) { return fmax(a, b); });
  }

  template <class F>
  __device__ __forceinline__ void write(const RowOutput& output, const F& f) const {
    if (output.data == nullptr) return;
    const std::int64_t start = index * call_.rows.length;
    each([&](Position at) { store_as(output, start + at.column, f(at)); });
  }

  template <int K, class F>
  __device__ __forceinline__ void accumulate(const F& f) {
    if constexpr (Held > 0) {
      each([&](Position at) { sums_[K][at.slot] = sums_[K][at.slot] + f(at); });
    } else if (call_.sums.totals[K].data != nullptr) {
      each([&](Position at) { store(partial(K) + at.column, load<T, Width>(partial(K) + at.column) + f(at)); });
    }
  }

  static __device__ __forceinline__ void store_as(const RowOutput& output, std::int64_t at, const Values& values) {
    if constexpr (std::is_same_v<T, float>) {
      if (output.type == Type::bfloat16) return store(static_cast<BFloat16*>(output.data) + at, values);
      if (Width == 8 || output.type == Type::float16) return store(static_cast<Half*>(output.data) + at, values);
    }
    store(static_cast<T*>(output.data) + at, values);
  }

 private:
  static constexpr int sum_count = column_sum_count<Call>;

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

  template <class F, class Combine>
  __device__ __forceinline__ T reduce(const F& f, T identity, Combine combine) const {
    T own = identity;
    each([&](Position at) {
      const Values values = f(at);
#pragma unroll
      for (const T lane : values.lanes) own = combine(own, lane);
    });
    return across_team(own, identity, combine);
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
  Values sums_[std::max(sum_count, 1)][std::max(Held, 1)]{};
};

}  // namespace kernels
