#include <bit>
#include <limits>

#include "device.cuh"
#include "kernels/cross_entropy.hpp"

namespace kernels {
namespace {

constexpr int packs_in_flight = 4;
/// Limits the registers, so that each multiprocessor has 64 KiB of loads in flight.
template <class T>
constexpr int loss_blocks = std::is_same_v<T, double> ? 2 : 4;

/// Loads the packs at `at`, `at + stride` and so on that start before `end`, and only then calls `body` with each.
template <class T, class Body>
__device__ __forceinline__ void for_loaded_packs(const T* data, std::int64_t at, int stride, std::int64_t end,
                                                 const Body& body) {
  // As words, since the compiler would give each half of a waiting pack a register of its own.
  uint4 words[packs_in_flight] = {};
#pragma unroll
  for (int k = 0; k < packs_in_flight; ++k) {
    if (at + (k * stride) < end) words[k] = *reinterpret_cast<const uint4*>(data + at + (k * stride));
  }
#pragma unroll
  for (int k = 0; k < packs_in_flight; ++k) {
    Pack<T, widest<T>> pack;
    memcpy(&pack, &words[k], sizeof(pack));
    if (at + (k * stride) < end) body(at + (k * stride), pack);
  }
}

/// Sums over some of a row's logits, each less the greatest so far.
template <class T>
struct Sums {
  using W = Wide<T>;
  W top = std::numeric_limits<W>::lowest();  ///< Finite, so that a masked logit less it is not NaN.
  W exponentials = 0;
  W total = 0;
  W count = 0;

  __device__ __forceinline__ void raise_to(W new_top) {
    exponentials *= exp_for<T>(top - new_top);
    if (count > 0) total += count * (top - new_top);
    top = new_top;
  }

  template <int Width>
  __device__ __forceinline__ void add(const Pack<T, Width>& pack) {
    W greatest = top;
#pragma unroll
    for (const T x : pack.lanes) greatest = fmax(greatest, convert<W>(x));
    raise_to(greatest);
#pragma unroll
    for (const T x : pack.lanes) {
      exponentials += exp_for<T>(convert<W>(x) - top);
      total += convert<W>(x) - top;
    }
    count += Width;
  }

  /// Gives each of `lanes` neighbouring threads, a power of two, the sums of all. Whole warps call it.
  __device__ __forceinline__ void share(int lanes) {
    W greatest = top;
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      greatest = fmax(greatest, __shfl_xor_sync(0xffffffffU, greatest, distance));
    }
    raise_to(greatest);
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      exponentials += __shfl_xor_sync(0xffffffffU, exponentials, distance);
      total += __shfl_xor_sync(0xffffffffU, total, distance);
      count += __shfl_xor_sync(0xffffffffU, count, distance);
    }
  }
};

/// One member's part of the elements [first, last): whole aligned packs, and single elements at the two ends.
template <class T>
__device__ __forceinline__ Sums<T> scan_logits(const T* logits, std::int64_t first, std::int64_t last, int member,
                                               int team) {
  constexpr int width = widest<T>;
  const std::int64_t packed_first = std::min(ceil_div(first, width) * width, last);
  const std::int64_t packed_last = std::max(last / width * width, packed_first);
  Sums<T> sums;
  const int stride = team * width;
  for (std::int64_t at = packed_first + (member * width); at < packed_last; at += packs_in_flight * stride) {
    for_loaded_packs(logits, at, stride, packed_last,
                     [&](std::int64_t, const Pack<T, width>& pack) { sums.add(pack); });
  }
  const auto head = static_cast<int>(packed_first - first);
  const auto ends = head + static_cast<int>(last - packed_last);
#pragma unroll 1
  for (int i = member; i < ends; i += team)
    sums.add(load<T, 1>(logits + (i < head ? first + i : packed_last + i - head)));
  return sums;
}

/// A team takes a row. It is a power of two of threads up to a warp, or the whole block.
template <class T>
__global__ void __launch_bounds__(block_size, loss_blocks<T>)
    cross_entropy(const __grid_constant__ CrossEntropy args, int team, IndexFault* fault) {
  using W = Wide<T>;
  constexpr int warps = block_size / warp_size;
  __shared__ W of_warp[warps][4];
  const Classification& problem = args.problem;
  const int member = threadIdx.x % team;
  const std::int64_t rows_per_block = block_size / team;
  for (std::int64_t base = blockIdx.x * rows_per_block; base < problem.rows; base += gridDim.x * rows_per_block) {
    const std::int64_t row = base + (threadIdx.x / team);
    const bool writes = row < problem.rows && member == 0;
    const std::int64_t label = writes ? problem.labels[row] : 0;
    Sums<T> sums;
    if (row < problem.rows && !problem.normalized) {
      sums = scan_logits(static_cast<const T*>(problem.logits), problem.start(row),
                         problem.start(row) + problem.classes, member, team);
    }
    if (team > 1) sums.share(team < warp_size ? team : warp_size);
    if (team == block_size) {
      if (threadIdx.x % warp_size == 0) {
        W* const mine = of_warp[threadIdx.x / warp_size];
        mine[0] = sums.top, mine[1] = sums.exponentials, mine[2] = sums.total, mine[3] = sums.count;
      }
      __syncthreads();
      const W* const theirs = of_warp[threadIdx.x % warps];
      sums = {theirs[0], theirs[1], theirs[2], theirs[3]};
      __syncthreads();
      sums.share(warps);
    }
    if (!writes) continue;
    if (!problem.counts(label) && label != problem.ignore_index) {
      report(fault, problem.fault_source(), label, problem.classes);
    }
    args.finish<T>(row, label, problem.normalized ? Normalizer<W>{} : Normalizer<W>{sums.top, log(sums.exponentials)},
                   sums.total);
  }
}

/// The gradient of the `Width` logits from `at` on, which may lie in several rows.
template <class T, int Width>
__device__ __forceinline__ void differentiate(const CrossEntropyBackward& args, std::int64_t at,
                                              const Pack<T, Width>& logits) {
  using W = Wide<T>;
  const std::int64_t classes = args.problem.classes + args.problem.gap;
  std::int64_t index = at / classes;
  std::int64_t column = at - (index * classes);
  auto row = args.row<T>(index);
  Pack<W, Width> gradients;
  const bool holds_label = row.label >= column && row.label < column + Width;
  if (column + Width <= classes && !holds_label && row.label >= 0 && !row.normalized) {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      gradients.lanes[i] = row.scale * (row.probability(convert<W>(logits.lanes[i])) - row.off_label);
    }
  } else {
#pragma unroll
    for (int i = 0; i < Width; ++i, ++column) {
      if (column == classes) {
        column = 0;
        row = args.row<T>(++index);
      }
      gradients.lanes[i] = row.gradient(convert<W>(logits.lanes[i]), column == row.label);
    }
  }
  store(static_cast<T*>(args.dlogits) + at, gradients);
}

/// The logits are one long array here, so that loads are whole and aligned for rows of any length.
template <class T>
__global__ void __launch_bounds__(block_size, loss_blocks<T>)
    cross_entropy_backward(const __grid_constant__ CrossEntropyBackward args) {
  constexpr int width = widest<T>;
  constexpr int stride = block_size * width;
  const T* const logits = static_cast<const T*>(args.problem.logits);
  const std::int64_t count = args.problem.start(args.problem.rows);
  const std::int64_t packed_count = count / width * width;
  for (std::int64_t at = (std::int64_t{blockIdx.x} * packs_in_flight * stride) + (threadIdx.x * width);
       at < packed_count; at += std::int64_t{gridDim.x} * packs_in_flight * stride) {
    for_loaded_packs(logits, at, stride, packed_count,
                     [&](std::int64_t place, const Pack<T, width>& pack) { differentiate(args, place, pack); });
  }
  if (const std::int64_t at = packed_count + first_item(); at < count) differentiate(args, at, load<T, 1>(logits + at));
}

}  // namespace

void launch(const CrossEntropy& args, const Queue& queue) {
  const Classification& problem = args.problem;
  dispatch_real(problem.type, [&]<class T>(T) {
    const std::int64_t wanted = problem.normalized ? 1 : ceil_div(problem.classes, widest<T> * packs_in_flight);
    const int team =
        wanted >= block_size ? block_size : std::min<int>(warp_size, std::bit_ceil(static_cast<unsigned>(wanted)));
    start("cross-entropy", cross_entropy<T>, blocks_for(problem.rows, block_size / team), block_size, queue, args, team,
          queue.fault);
  });
}

void launch(const CrossEntropyBackward& args, const Queue& queue) {
  dispatch_real(args.problem.type, [&]<class T>(T) {
    start("cross-entropy gradient", cross_entropy_backward<T>,
          blocks_for(args.problem.start(args.problem.rows), packs_in_flight * block_size * widest<T>), block_size,
          queue, args);
  });
}

}  // namespace kernels
