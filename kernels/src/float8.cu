#include <cuda_fp8.h>

#include "device.cuh"
#include "kernels/float8.hpp"
#include "teams.cuh"

namespace kernels {
namespace {

template <Float8 Format>
__device__ __forceinline__ unsigned four_bytes(float a, float b, float c, float d) {
  constexpr auto kind = Format == Float8::e4m3 ? __NV_E4M3 : __NV_E5M2;
  return __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, kind) |
         (unsigned{__nv_cvt_float2_to_fp8x2({c, d}, __NV_SATFINITE, kind)} << 16U);
}

/// A thread transposes 16 rows of 8 columns in its registers, and a warp has 64 of each.
template <class T, Float8 Format>
__global__ void __launch_bounds__(block_size) quantize(const __grid_constant__ Quantize args) {
  Greatest<float> peak;
  for (std::int64_t i = threadIdx.x * 4; i < args.columns; i += block_size * 4) {
    for (const float each : load<float, 4>(args.peaks + i).lanes) peak.add(each);
  }
  merge_across<block_size, 1>(peak);
  const float scale = scale_for(Format, peak.value);
  if (first_item() == 0) *args.scale = scale;
  const float factor = 1 / scale;

  const std::int64_t across = ceil_div(args.columns, 64);
  for (std::int64_t tile = first_item() / warp_size; tile < across * ceil_div(args.rows, 64);
       tile += item_step() / warp_size) {
    const std::int64_t row = (tile / across * 64) + (threadIdx.x % warp_size / 8 * 16);
    const std::int64_t column = (tile % across * 64) + (threadIdx.x % 8 * 8);
    if (row >= args.rows || column >= args.columns) continue;
    Loaded<T, 8> x[16];
#pragma unroll
    for (int i = 0; i < 16; ++i)
      x[i] = load_whole<8>(static_cast<const T*>(args.x) + ((row + i) * args.columns) + column);
    const auto four = [&](int i, int j, int down) {
      const auto at = [&](int k) { return convert<float>(x[i + (k * down)][j + (k * (1 - down))]) * factor; };
      return four_bytes<Format>(at(0), at(1), at(2), at(3));
    };
#pragma unroll
    for (int i = 0; i < 16; ++i)
      *reinterpret_cast<uint2*>(args.plain + ((row + i) * args.columns) + column) = {four(i, 0, 0), four(i, 4, 0)};
    if (args.transposed == nullptr) continue;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      *reinterpret_cast<uint4*>(args.transposed + ((column + j) * args.rows) + row) = {four(0, j, 1), four(4, j, 1),
                                                                                       four(8, j, 1), four(12, j, 1)};
    }
  }
}

}  // namespace

void launch(const Quantize& args, const Queue& queue) {
  // Each block reads all the peaks.
  constexpr unsigned most_blocks = 2048;
  dispatch_real(args.type, [&]<class T>(T) {
    if constexpr (sizeof(T) <= sizeof(float)) {
      start("FP8", args.format == Float8::e4m3 ? quantize<T, Float8::e4m3> : quantize<T, Float8::e5m2>,
            std::min(blocks_for(args.rows * args.columns, block_size * 128), most_blocks), block_size, queue, args);
    }
  });
}

}  // namespace kernels
