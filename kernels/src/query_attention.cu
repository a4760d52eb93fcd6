// A block takes one head, and a long cache is split among several. A team of neighbouring threads takes a key, eight
// elements each.
#include <limits>

#include "device.cuh"
#include "kernels/query_attention.hpp"

namespace kernels {
namespace {

constexpr int attending_threads = 512;
constexpr int attending_warps = attending_threads / warp_size;
constexpr int keys_of_a_block = 1024;
constexpr float no_score = std::numeric_limits<float>::lowest();

template <class T>
__device__ __forceinline__ T* head_of(const QueryAttention::Array& array, std::int64_t batch, std::int64_t head) {
  return static_cast<T*>(array.data) + (batch * array.batch_stride) + (head * array.head_stride);
}

/// A block's part is its sums of the values, then the sum of their weights, and the score that those are relative to.
template <class T, int Team>
__global__ void __launch_bounds__(attending_threads)
    attend_query(const __grid_constant__ QueryAttention args, float* parts, IndexFault* fault) {
  constexpr int in_flight = 16 / sizeof(T);
  const int size = static_cast<int>(args.head_size);
  const unsigned batch = blockIdx.x / static_cast<unsigned>(args.heads);
  const unsigned head = blockIdx.x % static_cast<unsigned>(args.heads);
  const unsigned group = static_cast<unsigned>(args.heads) / static_cast<unsigned>(args.key_heads);
  constexpr int teams = attending_threads / Team;
  const bool has_elements = threadIdx.x % Team * 8 < args.head_size;
  const int element = has_elements ? threadIdx.x % Team * 8 : 0;
  const int share = (static_cast<int>(args.keys) + gridDim.y - 1) / gridDim.y;
  const int end = min(static_cast<int>(args.keys), static_cast<int>(blockIdx.y + 1) * share);
  T* const k = head_of<T>(args.k, batch, head / group) + element;
  T* const v = head_of<T>(args.v, batch, head / group) + element;
  const T* const new_k = head_of<T>(args.new_k, batch, head / group) + element;
  const T* const new_v = head_of<T>(args.new_v, batch, head / group) + element;
  const T* const bias = head_of<T>(args.bias, batch, head);

  for (int key = threadIdx.x / Team;
       blockIdx.y == 0 && batch == 0 && head % group == 0 && element % 64 == 0 && key < end; key += teams) {
    prefetch(k + (key * args.k.key_stride));
    prefetch(v + (key * args.v.key_stride));
  }
  follow();

  const std::int64_t position = args.position != nullptr ? *args.position : -1;
  const auto q = has_elements ? load<float, 8>(head_of<T>(args.q, batch, head) + element) : Pack<float, 8>{};
  float top = no_score;
  float weight = 0;
  Pack<float, 8> sums{};
  for (int first = blockIdx.y * share; first < end; first += in_flight * teams) {
    float scores[in_flight];
    Loaded<T, 8> keys[in_flight] = {};
    Loaded<T, 8> values[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int key = first + (i * teams) + (threadIdx.x / Team);
      scores[i] = key >= end ? -INFINITY : args.bias.data != nullptr ? convert<float>(bias[key]) : 0;
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int key = first + (i * teams) + (threadIdx.x / Team);
      if (scores[i] == -INFINITY || !has_elements) continue;
      keys[i] = load_whole<8>(key == position ? new_k : k + (key * args.k.key_stride));
      values[i] = load_whole<8>(key == position ? new_v : v + (key * args.v.key_stride));
    }
    const float old_top = top;
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (__all_sync(~0U, scores[i] == -INFINITY)) continue;
      float product = 0;
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) product += q[lane] * convert<float>(keys[i][lane]);
      for (int distance = Team / 2; distance > 0; distance /= 2) product += __shfl_xor_sync(~0U, product, distance);
      scores[i] += product * args.scale;
      top = fmaxf(top, scores[i]);
    }
    const float shrink = expf(old_top - top);
    weight *= shrink;
#pragma unroll
    for (float& sum : sums.lanes) sum *= shrink;
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (scores[i] == -INFINITY) continue;
      const float own = expf(scores[i] - top);
      weight += own;
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) sums[lane] += own * convert<float>(values[i][lane]);
    }
  }

  if (args.position != nullptr && blockIdx.y == 0 && head % group == 0 && threadIdx.x < Team && has_elements) {
    if (position >= 0 && position < args.keys) {
      store(k + (position * args.k.key_stride), load<T, 8>(new_k));
      store(v + (position * args.v.key_stride), load<T, 8>(new_v));
    } else {
      report(fault, IndexFault::index_copy, position, args.keys);
    }
  }

  __shared__ float tops[attending_warps];
  __shared__ float of_warp[attending_warps][QueryAttention::largest_head + 1];
  const int warp = threadIdx.x / warp_size;
  float greatest = top;
  for (int distance = Team; distance < warp_size; distance *= 2)
    greatest = fmaxf(greatest, __shfl_xor_sync(~0U, greatest, distance));
  if (threadIdx.x % warp_size == 0) tops[warp] = greatest;
  __syncthreads();
#pragma unroll
  for (const float other : tops) greatest = fmaxf(greatest, other);
  const float shrink = expf(top - greatest);
#pragma unroll
  for (int lane = 0; lane <= 8; ++lane) {
    float sum = (lane < 8 ? sums[lane % 8] : weight) * shrink;
    for (int distance = Team; distance < warp_size; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    if (threadIdx.x % warp_size < (lane < 8 ? Team : 1) && has_elements)
      of_warp[warp][lane < 8 ? element + lane : size] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= args.head_size) return;
  float sum = 0;
  weight = 0;
#pragma unroll
  for (const auto& each : of_warp) sum += each[threadIdx.x], weight += each[size];
  if (gridDim.y == 1) {
    head_of<T>(args.y, batch, head)[threadIdx.x] = convert<T>(weight == 0 ? 0 : sum / weight);
    return;
  }
  float* const part = parts + (((blockIdx.x * gridDim.y) + blockIdx.y) * (size + 2));
  part[threadIdx.x] = sum;
  if (threadIdx.x == 0) part[size] = weight, part[size + 1] = greatest;
}

template <class T>
__global__ void merge_query_parts(const __grid_constant__ QueryAttention args, const float* parts, int count) {
  follow();
  const int size = blockDim.x;
  const float* const own = parts + (blockIdx.x * count * (size + 2));
  float top = no_score;
  for (int i = 0; i < count; ++i) top = fmaxf(top, own[(i * (size + 2)) + size + 1]);
  float sum = 0;
  float weight = 0;
  for (const float* part = own; part < own + (count * (size + 2)); part += size + 2) {
    const float shrink = expf(part[size + 1] - top);
    sum += part[threadIdx.x] * shrink;
    weight += part[size] * shrink;
  }
  head_of<T>(args.y, blockIdx.x / args.heads, blockIdx.x % args.heads)[threadIdx.x] =
      convert<T>(weight == 0 ? 0 : sum / weight);
}

}  // namespace

void launch(const QueryAttention& args, const Queue& queue) {
  const std::int64_t heads = args.batch * args.heads;
  const std::int64_t room = Queue::scratch_bytes / (heads * (args.head_size + 2) * sizeof(float));
  const auto splits = static_cast<int>(std::max<std::int64_t>(std::min(ceil_div(args.keys, keys_of_a_block), room), 1));
  auto* const parts = static_cast<float*>(queue.scratch);
  dispatch_real(args.type, [&]<class T>(T) {
    if constexpr (sizeof(T) <= sizeof(float)) {
      const auto kernel = args.head_size <= 64    ? attend_query<T, 8>
                          : args.head_size <= 128 ? attend_query<T, 16>
                                                  : attend_query<T, 32>;
      start<Overlap::launch>("attention", kernel, dim3(heads, splits), attending_threads, queue, args, parts,
                             queue.fault);
      if (splits > 1)
        start<Overlap::launch>("attention", merge_query_parts<T>, heads, args.head_size, queue, args, parts, splits);
    }
  });
}

}  // namespace kernels
