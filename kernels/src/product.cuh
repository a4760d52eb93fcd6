// A matrix product inside a generated kernel, on Hopper. NVRTC alone reads it.
//
// A block has three groups of 128 threads. The last, or for wide tiles the last two, multiply one tile after another
// and hand each over in shared memory. The others run the formula on it meanwhile. The block's last warp also has the
// copy engine fetch the operands, since a fourth group would leave too few registers for a wide tile.
#pragma once

#include "generated.cuh"

namespace kernels {

/// Two CUtensorMap, whose boxes have rows of 128 bytes and are swizzled.
struct TensorMaps {
  alignas(64) std::uint64_t a[16], b[16];
};

__forceinline__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__forceinline__ void meet(int barrier, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__forceinline__ void arrive(int barrier, int threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__forceinline__ void fetch_box(void* target, const void* map, int column, int row, unsigned barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared_address(target)),
      "l"(map), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

__forceinline__ void await(unsigned barrier, unsigned parity) {
  asm volatile(
      "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// How `wgmma` finds a part of a box: groups of eight rows are 1 KiB apart, and boxes 8 KiB.
__forceinline__ std::uint64_t describe_box(const void* start) {
  return (shared_address(start) >> 4U) | (8192ULL >> 4U << 16U) | (1024ULL >> 4U << 32U) | (1ULL << 62U);
}

// clang-format off
#define KERNELS_SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define KERNELS_SUMS_16(i) KERNELS_SUMS_4(i), KERNELS_SUMS_4(i + 4), KERNELS_SUMS_4(i + 8), KERNELS_SUMS_4(i + 12)
#define KERNELS_SUMS_32(i) KERNELS_SUMS_16(i), KERNELS_SUMS_16(i + 16)
#define KERNELS_TEN(n) "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"
#define KERNELS_TO_30 KERNELS_TEN() KERNELS_TEN(1) KERNELS_TEN(2)
#define KERNELS_TO_60 KERNELS_TO_30 KERNELS_TEN(3) KERNELS_TEN(4) KERNELS_TEN(5)
#define KERNELS_WGMMA(shape, types, operands, adding, order, ...)                                                   \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " adding ", 0; wgmma.mma_async.sync.aligned." shape ".f32." types     \
               " {" operands ", p, 1, 1, 0, " order ";}" : __VA_ARGS__ : "l"(a), "l"(b), "r"(adds), "n"(RowMajorB))
#define KERNELS_PRODUCT(types)                                                                                      \
  if constexpr (Count == 32) {                                                                                      \
    KERNELS_WGMMA("m64n64k16", types, KERNELS_TO_30 "%30,%31}, %32, %33", "%34", "%35", KERNELS_SUMS_32(0));        \
  } else if constexpr (Count == 64) {                                                                               \
    KERNELS_WGMMA("m64n128k16", types, KERNELS_TO_60 "%60,%61,%62,%63}, %64, %65", "%66", "%67",                    \
                  KERNELS_SUMS_32(0), KERNELS_SUMS_32(32));                                                         \
  } else {                                                                                                          \
    KERNELS_WGMMA("m64n256k16", types, KERNELS_TO_60 KERNELS_TEN(6) KERNELS_TEN(7) KERNELS_TEN(8) KERNELS_TEN(9)    \
                  KERNELS_TEN(10) KERNELS_TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129", "%130",   \
                  "%131", KERNELS_SUMS_32(0), KERNELS_SUMS_32(32), KERNELS_SUMS_32(64), KERNELS_SUMS_32(96));       \
  }
// clang-format on

/// Starts d = a b, or d += a b if it `adds`, for 64 rows, 2 * `Count` columns and 16 terms.
template <class T, int RowMajorB, int Count>
__forceinline__ void start_product(float (&d)[Count], std::uint64_t a, std::uint64_t b, int adds) {
  if constexpr (std::is_same_v<T, Half>) {
    KERNELS_PRODUCT("f16.f16")
  } else {
    KERNELS_PRODUCT("bf16.bf16")
  }
}

/// A supplier, as codegen/contractions.hpp describes them.
template <class S, class Index>
class Product {
  using T = typename S::Element;
  static constexpr int turn_rows = S::down * S::depth, tile_rows = turn_rows * S::turns;
  static constexpr int tile_columns = S::across * S::width;
  static constexpr int multiplied = tile_columns <= 64 ? 64 : tile_columns <= 128 ? 128 : 256;  ///< Columns.
  static constexpr int groups = multiplied == 256 ? 2 : 1;  ///< That multiply, each a band of the tile's rows.
  static constexpr int band = tile_rows / groups;
  static constexpr int at_handover = (4 - groups) * 128;  ///< One such group, and the threads of the formula.
  static constexpr int terms = 64;                        ///< Of a stage.
  static constexpr int stages = multiplied == 64 ? 6 : multiplied == 128 ? 4 : 3;
  static constexpr int pitch = multiplied + 8;
  enum : int { handed_over = 1, taken = handed_over + groups };  ///< Barriers, one for each band.

  struct Shared {
    struct {
      T a[128 * terms], b[multiplied * terms];
    } stage[stages];
    T tile[128 * pitch];
    float bias[multiplied];
    std::uint64_t filled[stages], emptied[stages];
  };
  static_assert(sizeof(Shared) + 1024 <= S::shared_bytes);

 public:
  using Values = Loaded<T, S::width>;

  __forceinline__ Product(Index tile, Index part, Index parts, Index rows)
      : left_(tile * tile_columns), top_(part * tile_rows), jump_(parts * tile_rows), rows_(rows) {}

  __forceinline__ bool start(void* const* operands, const TensorMaps& maps, Index length, Index columns) const {
    // The shuffle tells the compiler that a whole warp goes one way.
    const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);
    const int thread = threadIdx.x % 128;
    const int steps = (length + terms - 1) / terms;
    if (threadIdx.x < stages) {
      asm volatile(
          "mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2;"
          "fence.proxy.async.shared::cta;" ::"r"(filled(thread)),
          "r"(emptied(thread)), "n"(4 * groups)
          : "memory");
    }
    if (S::has_bias && threadIdx.x < multiplied) {
      const Index column = left_ + threadIdx.x;
      shared().bias[threadIdx.x] = column < columns ? convert<float>(static_cast<const T*>(operands[2])[column]) : 0;
    }
    __syncthreads();
    if (group < 3 - groups) return true;
    multiply(maps, steps, group - (3 - groups), thread);
    return false;
  }

  __forceinline__ Index begin() const { return top_; }
  __forceinline__ bool has(Index first) const { return first - within_tile(first) < rows_; }
  __forceinline__ Index next(Index first) const {
    return first + turn_rows + (ends_tile(first) ? jump_ - tile_rows : 0);
  }
  __forceinline__ bool is_live(Index first, Index team, int d) const { return first + (d * S::down) + team < rows_; }
  __forceinline__ Index row(Index first, Index team, int d) const {
    return is_live(first, team, d) ? first + (d * S::down) + team : rows_ - 1;
  }
  __forceinline__ Index lead() const { return jump_; }

  __forceinline__ void fill(Values (&values)[S::depth][1], Index first, Index team, Index /*column*/) const {
    if (first % band == 0) meet(handed_over + (within_tile(first) / band), at_handover);
    const int own_row = within_tile(first) + (team < S::down ? team : 0);
    const T* const own = shared().tile + (own_row * pitch) + (threadIdx.x % S::across * S::width);
#pragma unroll
    for (int d = 0; d < S::depth; ++d) values[d][0] = load_whole<S::width>(own + (d * S::down * pitch));
    if ((first + turn_rows) % band == 0) arrive(taken + (within_tile(first) / band), at_handover);
  }

 private:
  static __forceinline__ int within_tile(Index first) { return static_cast<int>(first % tile_rows); }
  static __forceinline__ bool ends_tile(Index first) { return within_tile(first) + turn_rows == tile_rows; }
  static __forceinline__ unsigned filled(int slot) { return shared_address(&shared().filled[slot]); }
  static __forceinline__ unsigned emptied(int slot) { return shared_address(&shared().emptied[slot]); }

  static __forceinline__ Shared& shared() {
    extern __shared__ __align__(16) char dynamic_memory[];
    return *reinterpret_cast<Shared*>(dynamic_memory + (-shared_address(dynamic_memory) & 1023U));
  }

  /// The stages are used in turn.
  struct Ring {
    int slot = 0;
    unsigned parity = 0;

    __forceinline__ void advance() {
      if (++slot == stages) slot = 0, parity ^= 1U;
    }
  };

  /// Where the next stage comes from.
  struct Cursor {
    Index top;
    int step = 0;
    int fetched = 0;  ///< Stages so far.
  };

  /// Has the copy engine fill a stage, if one is left. What lies outside the matrices comes as zeros.
  __forceinline__ void fetch(const TensorMaps& maps, int steps, Cursor& next, int slot) const {
    if (next.top >= rows_) return;
    if (threadIdx.x % warp_size == 0) {
      const int term = next.step * terms;
      const unsigned barrier = filled(slot);
      // With few terms, a stage always holds the same part of the right operand.
      const bool has_b = next.fetched >= stages && stages % steps == 0;
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                   "r"((tile_rows + (has_b ? 0 : multiplied)) * terms * 2)
                   : "memory");
      fetch_box(shared().stage[slot].a, maps.a, term, next.top, barrier);
#pragma unroll
      for (int column = 0; column < multiplied && !has_b; column += 64) {
        const int left = left_ + column;
        fetch_box(shared().stage[slot].b + (column * terms), maps.b, S::is_b_row_major ? left : term,
                  S::is_b_row_major ? term : left, barrier);
      }
    }
    __syncwarp();
    next.fetched += next.fetched < stages;
    if (++next.step == steps) next = {next.top + jump_, 0, next.fetched};
  }

  /// For each 64 rows of a band.
  using Sums = float[2 / groups][multiplied / 2];

  __forceinline__ void multiply(const TensorMaps& maps, int steps, int group, int thread) const {
    const bool fetches = __shfl_sync(~0U, threadIdx.x / warp_size, 0) == 11;
    Cursor next{top_};
#pragma unroll 1
    for (int slot = 0; fetches && slot < stages; ++slot) fetch(maps, steps, next, slot);
    // Each warp says that it has read a stage, and the last waits for the others.
    const auto refill = [&](Ring used) {
      asm volatile(
          "{.reg .pred p; setp.eq.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(emptied(used.slot)),
          "r"(thread % warp_size)
          : "memory");
      if (!fetches) return;
      await(emptied(used.slot), used.parity);
      fetch(maps, steps, next, used.slot);
    };
    Sums sums = {};
    Ring ring, last;
    for (Index top = top_; top < rows_; top += jump_) {
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ring.advance()) {
        await(filled(ring.slot), ring.parity);
        const std::uint64_t a = describe_box(shared().stage[ring.slot].a + (group * 64 * terms));
        const std::uint64_t b = describe_box(shared().stage[ring.slot].b);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int k = 0; k < terms / 16; ++k) {
#pragma unroll
          for (int i = 0; i < 2 / groups; ++i) {
            // A description counts in units of 16 bytes.
            start_product<T, S::is_b_row_major>(sums[i], a + (i * 512) + (k * 2),
                                                b + (k * (S::is_b_row_major ? 128 : 2)), k > 0 ? 1 : step);
          }
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
        if (step > 0) refill(last);
        last = ring;
      }
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
      for (int i = 0; i < multiplied / groups; ++i)
        asm volatile("" : "+f"(sums[i / (multiplied / 2)][i % (multiplied / 2)])::"memory");
      refill(last);
      if (top != top_) meet(taken + group, at_handover);
      hand_over(sums, group, thread);
      arrive(handed_over + group, at_handover);
    }
    meet(taken + group, at_handover);
  }

  /// A thread has two neighbours of every eight columns, in two of its warp's 16 rows. A store takes 16 columns.
  static __forceinline__ void hand_over(const Sums& sums, int group, int thread) {
    const int row = (group * 64) + (thread / warp_size * 16) + (thread % 16);
    const T* const own = shared().tile + (row * pitch) + (thread % warp_size / 16 * 8);
#pragma unroll
    for (int column = 0; column < tile_columns; column += 16) {
#pragma unroll
      for (int i = 0; i < 2 / groups; ++i) {
        unsigned pairs[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const float* const shifts = shared().bias + column + (j / 2 * 8) + (thread % 4 * 2);
          const auto bias = S::has_bias ? load<float, 2>(shifts) : repeat<2>(-0.0F);
          const float* const pair = &sums[i][(column / 2) + (2 * j)];
          pairs[j] = rounded_pair<T>(pair[0] + bias[0], pair[1] + bias[1]);
        }
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(own + (i * 64 * pitch) + column)),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]));
      }
    }
  }

  Index left_, top_, jump_, rows_;
};

}  // namespace kernels
