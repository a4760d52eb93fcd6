// Chooses the form of a row kernel, and finishes its column sums.
#pragma once

#include <bit>

#include "rows.cuh"

namespace kernels {

template <class Call, class T, int Width, int Held>
__global__ void __launch_bounds__(largest_team) each_row(const __grid_constant__ Call call, std::int64_t teams) {
  const std::int64_t team = (std::int64_t{blockIdx.x} * blockDim.y) + threadIdx.y;
  if (team >= teams) return;
  TeamRow<Call, T, Width, Held> row{call, team};
  for (std::int64_t index = team; index < call.rows.count; index += teams) {
    row.index = index;
    call.template compute<T>(row);
  }
  row.finish();
}

constexpr int sum_columns = 16;
constexpr int sum_strands = 32;

/// Adds up the teams' parts of the column sum that the grid's y names.
template <class Call, class T>
__global__ void __launch_bounds__(sum_columns* sum_strands)
    finish_sums(const __grid_constant__ Call call, std::int64_t teams) {
  const RowOutput& output = call.sums.totals[blockIdx.y];
  if (output.data == nullptr) return;
  const std::int64_t length = call.rows.length;
  const std::int64_t column = (std::int64_t{blockIdx.x} * sum_columns) + threadIdx.x;
  T sum = 0;
  if (column < length) {
    const T* const first = static_cast<const T*>(call.sums.partials) + (blockIdx.y * length) + column;
#pragma unroll 8
    for (std::int64_t team = threadIdx.y; team < teams; team += sum_strands) sum += first[team * gridDim.y * length];
  }

  __shared__ T strands[sum_strands][sum_columns];
  strands[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || column >= length) return;
  for (int strand = 1; strand < sum_strands; ++strand) sum += strands[strand][threadIdx.x];
  TeamRow<Call, T, 1, 0>::store_as(output, column, {{sum}});
}

/// How many blocks of `kernel` the current GPU runs at once.
template <class Kernel>
std::int64_t resident_blocks(Kernel kernel, dim3 block) {
  int device = 0;
  int processors = 0;
  int each = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, static_cast<int>(block.x * block.y), 0);
  return std::max(processors * each, 1);
}

template <class T, int Width, int Held, class Call>
void start_rows(const char* name, const Call& call, const Queue& queue) {
  constexpr int smallest_block = 128;
  const auto threads = static_cast<unsigned>(
      std::min<std::int64_t>(ceil_div(call.rows.length, Width * (Held == 0 ? 4 : Held)), largest_team));
  const unsigned team = threads <= warp_size ? std::bit_ceil(threads) : ceil_div(threads, warp_size) * warp_size;
  const dim3 block{team, team <= warp_size ? smallest_block / team : 1};
  const auto kernel = each_row<Call, T, Width, Held>;

  // Each team leaves a row of partial sums, so there are no more teams than can run at once.
  const std::int64_t teams = sums_columns(call)
                                 ? std::min(most_groups(call.rows), resident_blocks(kernel, block) * block.y)
                                 : std::min<std::int64_t>(call.rows.count, 1 << 30);
  start(name, kernel, static_cast<unsigned>(ceil_div(teams, block.y)), block, queue, call, teams);
  if constexpr (column_sum_count<Call> > 0) {
    if (!sums_columns(call)) return;
    const dim3 grid(ceil_div(call.rows.length, sum_columns), column_sum_count<Call>);
    start(name, finish_sums<Call, T>, grid, dim3{sum_columns, sum_strands}, queue, call, teams);
  }
}

/// Launches a kernel whose arrays are all of a half type. A thread has the registers for `Elements` of a row.
template <int Elements, class Call>
void launch_narrow_rows(const char* name, const Call& call, const Queue& queue) {
  const std::int64_t length = call.rows.length;
  if (length == 0) return;
  if (length % 8 != 0) return start_rows<float, 1, 0>(name, call, queue);
  if (length > Elements * largest_team) return start_rows<float, 8, 0>(name, call, queue);
  start_rows<float, 8, Elements / 8>(name, call, queue);
}

/// The same for any types.
template <int Elements, class Call>
void launch_rows(const char* name, const Call& call, const Queue& queue) {
  const std::int64_t length = call.rows.length;
  if (length == 0) return;
  if (call.rows.compute == Type::float64) return start_rows<double, 1, 0>(name, call, queue);
  if (length % 4 != 0) return start_rows<float, 1, 0>(name, call, queue);
  if (length > Elements * largest_team) return start_rows<float, 4, 0>(name, call, queue);
  if (length % 8 == 0 && call.is_narrow()) return start_rows<float, 8, Elements / 8>(name, call, queue);
  start_rows<float, 4, Elements / 4>(name, call, queue);
}

}  // namespace kernels
