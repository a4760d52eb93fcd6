#include "device.cuh"
#include "kernels/given_moments.hpp"
#include "teams.cuh"

namespace kernels {
namespace {

constexpr int given_channels = 8;
constexpr int given_strands = block_size / given_channels;

__global__ void __launch_bounds__(block_size) given_moments(const GivenMoments args) {
  const std::int64_t first = std::int64_t{blockIdx.x} * given_channels;
  const std::int64_t c = std::min(first + (threadIdx.x % given_channels), args.channels - 1);
  const auto write = [&](int /*place*/, int column, const Moments& all) {
    if (first + column >= args.channels) return;
    args.mean[first + column] = static_cast<float>(all.mean());
    args.deviation[first + column] = static_cast<float>(all.deviation());
  };

  Offsets<double> given;
  for (std::int64_t part = 0; part < args.parts; ++part) {
    given.sum += args.sums[(part * args.channels) + c];
    given.squares += args.sums[((args.parts + part) * args.channels) + c];
  }
  Moments own[1]{given.moments(static_cast<double>(args.rows))};
  // With the mean 32 deviations from zero, the variance has lost 10 of a float's bits: about what a half has left.
  if (__syncthreads_and(static_cast<int>(given.squares <= 1024 * own[0].count * own[0].variance())) != 0) {
    if (threadIdx.x < given_channels) write(0, static_cast<int>(threadIdx.x), own[0]);
    return;
  }

  Offsets<double> again;
  double count = 0;
#pragma unroll 8
  for (std::int64_t row = threadIdx.x / given_channels; row < args.rows; row += given_strands) {
    again.add(convert<double>(args.x[(row * args.channels) + c]), count++ == 0);
  }
  own[0] = again.moments(count);
  merge_down<given_channels, given_strands>(own, write);
}

}  // namespace

void launch(const GivenMoments& args, const Queue& queue) {
  start("moments", given_moments, blocks_for(args.channels, given_channels), block_size, queue, args);
}

}  // namespace kernels
