#include "kernels/gradients.hpp"
#include "multi_tensor.cuh"

namespace kernels {
namespace {

constexpr std::int64_t least_per_block = 8192;
/// About the most blocks of one launch of the norm, whose results one block then adds up.
constexpr std::int64_t most_partials = 8192;
static_assert((1 + most_partials + batch_capacity) * sizeof(double) <= Queue::scratch_bytes);

using Piece = Batch<Gradient>::Piece;

template <class Body>
__device__ __forceinline__ void with_elements(const Gradient& gradient, const Body& body) {
  switch (gradient.type) {
    case Type::float16: return body(static_cast<Half*>(gradient.data));
    case Type::bfloat16: return body(static_cast<BFloat16*>(gradient.data));
    case Type::float32: return body(static_cast<float*>(gradient.data));
    default: return body(static_cast<double*>(gradient.data));
  }
}

/// Out of line, since it holds a `pow`.
__device__ __noinline__ double combine_norms(double a, double b, double order) {
  return GradientNorm::Rule{order}.combine(a, b);
}

template <bool Squares>
__device__ __forceinline__ double combine(double a, double b, double order) {
  return Squares ? a + b : combine_norms(a, b, order);
}

/// The first thread gets the block's total.
template <bool Squares>
__device__ double across_block(double value, double order) {
  __shared__ double of_warp[block_size / warp_size];
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine<Squares>(value, __shfl_xor_sync(0xffffffffU, value, distance), order);
  }
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  for (int warp = 1; warp < block_size / warp_size; ++warp) value = combine<Squares>(value, of_warp[warp], order);
  return value;
}

template <bool Squares>
__global__ void __launch_bounds__(block_size)
    partial_norms(const __grid_constant__ Batch<Gradient> batch, GradientNorm::Rule rule, double* partials) {
  const Piece piece = batch.piece();
  double total = 0;
  const auto add = [&](double x) { total = combine<Squares>(total, Squares ? x * x : std::abs(x), rule.order); };
  with_elements(batch.slots[piece.index], [&]<class T>(T* data) {
    constexpr int width = widest<T>;
    const std::int64_t split = packed_end<width>(piece, data);
    const auto packs = static_cast<int>((split - piece.begin) / width);
#pragma unroll 4
    for (int p = threadIdx.x; p < packs; p += block_size) {
      const auto pack = load<double, width>(data + piece.begin + (std::int64_t{p} * width));
#pragma unroll
      for (const double x : pack.lanes) add(x);
    }
    for (std::int64_t at = split + threadIdx.x; at < piece.end; at += block_size) add(convert<double>(data[at]));
  });
  total = across_block<Squares>(total, rule.order);
  if (threadIdx.x == 0) partials[blockIdx.x] = total;
}

/// One block. `carried` holds the total of the earlier batches, if there were any.
template <bool Squares>
__global__ void __launch_bounds__(block_size)
    finish_norm(GradientNorm::Rule rule, const double* partials, unsigned count, double* carried, bool is_first) {
  double total = 0;
#pragma unroll 8
  for (unsigned i = threadIdx.x; i < count; i += block_size) total = combine<Squares>(total, partials[i], rule.order);
  total = across_block<Squares>(total, rule.order);
  if (threadIdx.x != 0) return;
  *carried = is_first ? total : combine<Squares>(*carried, total, rule.order);
  rule.finish(*carried);
}

__global__ void __launch_bounds__(block_size)
    rescale(const __grid_constant__ Batch<Gradient> batch, Rescale::Rule rule) {
  if (rule.is_idle()) return;
  const Piece piece = batch.piece();
  with_elements(batch.slots[piece.index], [&]<class T>(T* data) {
    using W = Wide<T>;
    constexpr int width = widest<T>;
    const auto multiplier = static_cast<W>(rule.multiplier());
    const auto limit = static_cast<W>(rule.limit);
    const std::int64_t split = packed_end<width>(piece, data);
    for (std::int64_t at = piece.begin + (threadIdx.x * width); at < split; at += block_size * width) {
      auto pack = load<W, width>(data + at);
#pragma unroll
      for (W& x : pack.lanes) x = Rescale::apply(x, multiplier, limit);
      store(data + at, pack);
    }
    for (std::int64_t at = split + threadIdx.x; at < piece.end; at += block_size) {
      data[at] = convert<T>(Rescale::apply(convert<W>(data[at]), multiplier, limit));
    }
  });
}

__global__ void __launch_bounds__(block_size) copy_many(const __grid_constant__ Batch<CopyMany::Array> batch) {
  constexpr int width = sizeof(uint4);
  const auto piece = batch.piece();
  const CopyMany::Array array = batch.slots[piece.index];
  const std::int64_t split = packed_end<width>(piece, array.target, array.source);
  const auto copy_byte = [&](std::int64_t at) {
    *array.place(at) = at < array.copied ? array.source[at] : std::byte{};
  };
  for (std::int64_t at = piece.begin + (threadIdx.x * width); at < split; at += block_size * width) {
    if (at < array.copied && at + width > array.copied) {
      for (int i = 0; i < width; ++i) copy_byte(at + i);
    } else {
      *reinterpret_cast<uint4*>(array.place(at)) =
          at < array.copied ? *reinterpret_cast<const uint4*>(array.source + at) : uint4{};
    }
  }
  for (std::int64_t at = split + threadIdx.x; at < piece.end; at += block_size) copy_byte(at);
}

}  // namespace

void launch(const CopyMany& args, const Queue& queue) {
  for (std::size_t first = 0; first < args.arrays.size(); first += batch_capacity) {
    const Batch<CopyMany::Array> batch{args.arrays, first, 4 * least_per_block};
    start("copy", copy_many, batch.blocks(), block_size, queue, batch);
  }
}

void launch(const GradientNorm& args, const Queue& queue) {
  std::int64_t total = 1;
  for (const Gradient& gradient : args.gradients) total += gradient.count;
  const std::int64_t per_block = ceil_div(total, most_partials * least_per_block) * least_per_block;
  auto* const carried = static_cast<double*>(queue.scratch);
  double* const partials = carried + 1;
  for (std::size_t first = 0; first < args.gradients.size(); first += batch_capacity) {
    const Batch<Gradient> batch{args.gradients, first, per_block};
    start("gradient norm", args.rule.in_squares ? partial_norms<true> : partial_norms<false>, batch.blocks(),
          block_size, queue, batch, args.rule, partials);
    start("gradient norm", args.rule.in_squares ? finish_norm<true> : finish_norm<false>, 1, block_size, queue,
          args.rule, partials, batch.blocks(), carried, first == 0);
  }
}

void launch(const Rescale& args, const Queue& queue) {
  for (std::size_t first = 0; first < args.gradients.size(); first += batch_capacity) {
    const Batch<Gradient> batch{args.gradients, first, least_per_block};
    start("gradient rescaling", rescale, batch.blocks(), block_size, queue, batch, args.rule);
  }
}

}  // namespace kernels
