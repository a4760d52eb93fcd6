// Chooses the form of a row kernel, and finishes its column sums.
#pragma once

#include <bit>

#include "occupancy.cuh"
#include "rows.cuh"

namespace kernels {

/// A form that holds its rows is compiled for one type in each `RowGroup`. The others read each array's own.
template <class Call, class T, int Width, int Held, Type WideType, Type NarrowType>
__global__ void __launch_bounds__(largest_team) each_row(Call call, std::int64_t teams) {
  // They have these types already. Saying so lets the compiler drop the code for the others.
  if constexpr (Held > 0) {
    call.for_each_array(
        [](auto& array, RowGroup group) { array.type = group == RowGroup::wide ? WideType : NarrowType; });
  }
  const std::int64_t team = (std::int64_t{blockIdx.x} * blockDim.y) + threadIdx.y;
  if (team >= teams) return;
  TeamRow<Call, T, Width, Held> row{call, team, teams};
  do {
    call.template compute<T>(row);
  } while (row.advance());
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
  store_at(output, column, Pack<T, 1>{{sum}});
}

template <class T, int Width, int Held, Type WideType = Type::float32, Type NarrowType = Type::float32, class Call>
void start_rows(const char* name, const Call& call, const Queue& queue) {
  constexpr int smallest_block = 128;
  const auto threads = static_cast<unsigned>(
      std::min<std::int64_t>(ceil_div(call.rows.length, Width * (Held == 0 ? 4 : Held)), largest_team));
  const unsigned team = threads <= warp_size ? std::bit_ceil(threads) : ceil_div(threads, warp_size) * warp_size;
  const dim3 block{team, team <= warp_size ? smallest_block / team : 1};
  const auto kernel = each_row<Call, T, Width, Held, WideType, NarrowType>;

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

/// Launches the form that holds rows in registers, `Elements` to a thread, if the call's arrays suit it.
template <int Elements, Type WideType, Type NarrowType, class Call>
bool try_held_rows(const char* name, Call call, const Queue& queue) {
  constexpr int width = WideType == Type::float32 ? 4 : 8;
  bool suits = call.rows.length % width == 0 && call.rows.length <= Elements * largest_team;
  call.for_each_array([&](const auto& array, RowGroup group) {
    suits = suits && (array.data == nullptr || array.type == (group == RowGroup::wide ? WideType : NarrowType));
  });
  if (suits) start_rows<float, width, Elements / width, WideType, NarrowType>(name, call, queue);
  return suits;
}

/// Launches a kernel of any types.
template <int Elements, int HalfElements = Elements, class Call>
void launch_rows(const char* name, const Call& call, const Queue& queue) {
  if (call.rows.length == 0) return;
  if (call.rows.compute == Type::float64) return start_rows<double, 1, 0>(name, call, queue);
  if (try_held_rows<Elements, Type::float32, Type::float32>(name, call, queue) ||
      try_held_rows<Elements, Type::float32, Type::bfloat16>(name, call, queue) ||
      try_held_rows<Elements, Type::float32, Type::float16>(name, call, queue) ||
      try_held_rows<HalfElements, Type::bfloat16, Type::bfloat16>(name, call, queue) ||
      try_held_rows<HalfElements, Type::float16, Type::float16>(name, call, queue)) {
    return;
  }
  call.rows.length % 4 == 0 ? start_rows<float, 4, 0>(name, call, queue) : start_rows<float, 1, 0>(name, call, queue);
}

}  // namespace kernels
