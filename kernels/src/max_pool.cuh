// What the general and the unrolled kernels of max pooling share.
#pragma once

#include "device.cuh"
#include "kernels/max_pool.hpp"

namespace kernels {

/// Whether a pooling is of the kind that has unrolled kernels: a half type, planar windows of 2x2 or 3x3 with stride 2,
/// and few enough pixels to number them in 32 bits.
bool halves(const Pooling& shape);

/// These also need channels in multiples of 8, and pointers aligned to 16 bytes.
void launch_halving(const MaxPool& args, const Queue& queue);
void launch_halving(const MaxPoolBackward& args, const Queue& queue);

/// The coefficients of a MaxPoolBackward for `Width` channels.
template <class W, int Width>
struct Coefficients {
  Coefficients() = default;
  __device__ Coefficients(const MaxPoolBackward& args, std::int64_t channel) {
#pragma unroll
    for (int row = 0; row < 3; ++row)
      k[row] = load<W, Width>(static_cast<const W*>(args.coefficients) + (row * args.shape.channels) + channel);
  }

  template <class T>
  __device__ void apply(Pack<W, Width>& sent, const Pack<T, Width>& x) const {
#pragma unroll
    for (int i = 0; i < Width; ++i)
      sent.lanes[i] = (k[0].lanes[i] * sent.lanes[i]) + ((k[1].lanes[i] * convert<W>(x.lanes[i])) + k[2].lanes[i]);
  }

  Pack<W, Width> k[3];
};

}  // namespace kernels
