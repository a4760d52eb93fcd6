// A matrix product inside a generated kernel, on Hopper. NVRTC alone reads it.
//
// A block has four groups of 128 threads. One thread of the last has the copy engine fetch the operands. The third
// group multiplies one tile after another, and hands each over in shared memory. The first two run the formula on it
// meanwhile.
#pragma once

#include "generated.cuh"

namespace kernels {

/// Two CUtensorMap, whose boxes have rows of 128 bytes and are swizzled.
struct TensorMaps {
  alignas(64) std::uint64_t a[16], b[16];
};

__forceinline__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <int Barrier, int Threads>
__forceinline__ void meet() {
  asm volatile("barrier.sync %0, %1;" ::"n"(Barrier), "n"(Threads) : "memory");
}

template <int Barrier, int Threads>
__forceinline__ void arrive() {
  asm volatile("barrier.arrive %0, %1;" ::"n"(Barrier), "n"(Threads) : "memory");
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
#define KERNELS_FIRST_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
                         "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define KERNELS_WGMMA(types)                                                                                    \
  if constexpr (Count == 32) {                                                                                  \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." types      \
                 " {" KERNELS_FIRST_32 "}, %32, %33, p, 1, 1, 0, %35;}"                                         \
                 : KERNELS_SUMS_16(0), KERNELS_SUMS_16(16) : "l"(a), "l"(b), "r"(adds), "n"(RowMajorB));        \
  } else {                                                                                                      \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32." types     \
                 " {" KERNELS_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,"  \
                 "%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, %64, %65, p, 1, 1, 0, %67;}"    \
                 : KERNELS_SUMS_16(0), KERNELS_SUMS_16(16), KERNELS_SUMS_16(32), KERNELS_SUMS_16(48)            \
                 : "l"(a), "l"(b), "r"(adds), "n"(RowMajorB));                                                  \
  }
// clang-format on

/// Starts d = a b, or d += a b if it `adds`, for 64 rows, 2 * `Count` columns and 16 terms.
template <class T, int RowMajorB, int Count>
__forceinline__ void start_product(float (&d)[Count], std::uint64_t a, std::uint64_t b, int adds) {
  if constexpr (std::is_same_v<T, Half>) {
    KERNELS_WGMMA("f16.f16")
  } else {
    KERNELS_WGMMA("bf16.bf16")
  }
}

/// A supplier, as codegen/contractions.hpp describes them.
template <class S, class Index>
class Product {
  using T = typename S::Element;
  static constexpr int turn_rows = S::down * S::depth, tile_rows = turn_rows * S::turns;
  static constexpr int tile_columns = S::across * S::width;
  static constexpr int multiplied = tile_columns <= 64 ? 64 : 128;  ///< Columns.
  static constexpr int terms = 64;                                  ///< Of a stage.
  static constexpr int stages = multiplied == 64 ? 5 : 4;
  static constexpr int pitch = multiplied + 8;
  enum : int { ready = 1, handed_over, taken };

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
    if (group == 3) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
      if (thread < stages) {
        asm volatile(
            "mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], 4;"
            "fence.proxy.async.shared::cta;" ::"r"(filled(thread)),
            "r"(emptied(thread))
            : "memory");
      }
      meet<ready, 256>();
      if (thread == 0) fetch(maps, steps);
      return false;
    }
    if (group == 2) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 168;");
      if (S::has_bias && thread < multiplied) {
        const T* const bias = static_cast<const T*>(operands[2]);
        shared().bias[thread] = left_ + thread < columns ? convert<float>(bias[left_ + thread]) : 0;
      }
      meet<ready, 256>();
      multiply(steps, thread);
      return false;
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    return true;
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
    if (within_tile(first) == 0) meet<handed_over, 384>();
    const int own_row = within_tile(first) + (team < S::down ? team : 0);
    const T* const own = shared().tile + (own_row * pitch) + (threadIdx.x % S::across * S::width);
#pragma unroll
    for (int d = 0; d < S::depth; ++d) values[d][0] = load_whole<S::width>(own + (d * S::down * pitch));
    if (ends_tile(first)) arrive<taken, 384>();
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

  /// What lies outside the matrices comes as zeros.
  __forceinline__ void fetch(const TensorMaps& maps, int steps) const {
    Ring ring;
    for (Index top = top_; top < rows_; top += jump_) {
#pragma unroll 1
      for (int term = 0; term < steps * terms; term += terms, ring.advance()) {
        await(emptied(ring.slot), ring.parity ^ 1U);
        const unsigned barrier = filled(ring.slot);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                     "n"((tile_rows + multiplied) * terms * 2)
                     : "memory");
        fetch_box(shared().stage[ring.slot].a, maps.a, term, top, barrier);
#pragma unroll
        for (int column = 0; column < multiplied; column += 64) {
          const int left = left_ + column;
          fetch_box(shared().stage[ring.slot].b + (column * terms), maps.b, S::is_b_row_major ? left : term,
                    S::is_b_row_major ? term : left, barrier);
        }
      }
    }
  }

  __forceinline__ void multiply(int steps, int thread) const {
    const auto release = [&](int slot, bool has_one) {
      asm volatile(
          "{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(emptied(slot)),
          "r"(int{has_one && thread % warp_size == 0})
          : "memory");
    };
    float sums[2][multiplied / 2] = {};
    Ring ring;
    int last_slot = 0;
    for (Index top = top_; top < rows_; top += jump_) {
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ring.advance()) {
        await(filled(ring.slot), ring.parity);
        const std::uint64_t a = describe_box(shared().stage[ring.slot].a);
        const std::uint64_t b = describe_box(shared().stage[ring.slot].b);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          // A description counts in units of 16 bytes.
          start_product<T, S::is_b_row_major>(sums[i % 2], a + (i % 2 * 512) + (i / 2 * 2),
                                              b + (i / 2 * (S::is_b_row_major ? 128 : 2)), i >= 2 ? 1 : step);
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
        release(last_slot, step > 0);
        last_slot = ring.slot;
      }
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
      for (int i = 0; i < multiplied; ++i) asm volatile("" : "+f"(sums[i % 2][i / 2])::"memory");
      release(last_slot, true);
      if (top != top_) meet<taken, 384>();
      hand_over(sums, thread);
    }
    meet<taken, 384>();
  }

  /// A thread has two neighbours of every eight columns, in four rows.
  static __forceinline__ void hand_over(const float (&sums)[2][multiplied / 2], int thread) {
    const int column = thread % 4 * 2;
    T* const own = shared().tile + (((thread / warp_size * 16) + (thread % warp_size / 4)) * pitch) + column;
#pragma unroll
    for (int group = 0; group < tile_columns / 8; ++group) {
      const auto bias = S::has_bias ? load<float, 2>(shared().bias + (8 * group) + column) : repeat<2>(-0.0F);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* const pair = &sums[i / 2][(4 * group) + (i % 2 * 2)];
        *reinterpret_cast<unsigned*>(own + (((i / 2 * 64) + (i % 2 * 8)) * pitch) + (8 * group)) =
            rounded_pair<T>(pair[0] + bias[0], pair[1] + bias[1]);
      }
    }
    arrive<handed_over, 384>();
  }

  Index left_, top_, jump_, rows_;
};

}  // namespace kernels
