// How the threads of a block merge the states of kernels/folds.hpp. A block is whole warps, along x alone: `Down` teams
// of `Across` neighbouring threads, and perhaps some idle ones. Every thread must make each call.
#pragma once

#include "kernels/folds.hpp"
#include "packs.cuh"

namespace kernels {

/// Gives each of `Count` neighbours in a warp, a power of two, the merged state of all.
template <int Count, class State>
__device__ __forceinline__ void merge_in_warp(State& state) {
#pragma unroll
  for (int distance = Count / 2; distance > 0; distance /= 2) {
    unsigned words[sizeof(State) / 4];
    memcpy(words, &state, sizeof(State));
#pragma unroll
    for (unsigned& word : words) word = __shfl_xor_sync(~0U, word, distance);
    State other;
    memcpy(&other, words, sizeof(State));
    state.merge(other);
  }
}

/// Shared memory for states, which cannot be declared there since they have initialisers.
template <class State, int Count>
__device__ __forceinline__ State* shared_states() {
  __shared__ Pack<char, 16> memory[ceil_div(Count * sizeof(State), 16)];
  return reinterpret_cast<State*>(memory);
}

/// Gives each thread the merged state of its team, which is a power of two of a warp's threads, or whole warps.
template <int Across, int Down, class State>
__device__ __forceinline__ void merge_across(State& state) {
  merge_in_warp<(Across < warp_size ? Across : warp_size)>(state);
  if constexpr (Across > warp_size) {
    constexpr int warps = Across / warp_size;
    State* const of_warp = shared_states<State, warps * Down>() + (threadIdx.x / Across * warps);
    if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x % Across / warp_size] = state;
    __syncthreads();
    state = of_warp[0];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp) state.merge(of_warp[warp]);
    __syncthreads();
  }
}

/// The greatest power of two that is at most `limit`, or else 1.
constexpr int power_within(int limit) { return limit < 2 ? 1 : 2 * power_within(limit / 2); }

/// Merges `own[place]` over the threads that are at the same `column` of their teams, and has some thread call
/// `use(place, column, state)` for each. It takes at most `Bytes` of shared memory, if one state a thread fits.
template <int Across, int Down, int Bytes = 40 << 10, class State, int Count, class Use>
__device__ __forceinline__ void merge_down(const State (&own)[Count], const Use& use) {
  constexpr int members = Across * Down;
  const auto thread = static_cast<int>(threadIdx.x);
  if constexpr (Down == 1) {
#pragma unroll
    for (int place = 0; place < Count; ++place) {
      if (thread < members) use(place, thread, own[place]);
    }
  } else {
    // So many places go through shared memory at a time, and so many threads share each of their columns.
    constexpr int threads = ceil_div(members, warp_size) * warp_size;
    constexpr int fit = power_within(Bytes / 5 * 3 / (members * static_cast<int>(sizeof(State))));
    constexpr int places = fit < Count ? fit : Count;
    constexpr int spare = threads / (places * Across);
    constexpr int strands = power_within(spare < warp_size ? spare : warp_size);
    // A column's states lie together, and a gap after them sends a warp's threads to different banks.
    constexpr int pitch = Down + (places * Across * (Down + strands) * sizeof(State) <= Bytes ? strands : 0);
    State* const held = shared_states<State, places * Across * pitch>();
    // It runs once, so fetching more code would cost more than the loop.
#pragma unroll 1
    for (int first = 0; first < Count; first += places) {
#pragma unroll
      for (int place = 0; place < Count; ++place) {
        const int at = ((((place % places) * Across) + (thread % Across)) * pitch) + (thread / Across);
        if (thread < members && place - (place % places) == first) held[at] = own[place];
      }
      __syncthreads();
#pragma unroll 1
      for (int start = 0; start < places * Across; start += threads / strands) {
        const int item = start + (thread / strands);
        const bool exists = item < places * Across && first + (item / Across) < Count;
        State total;
#pragma unroll 4
        for (int turn = 0; turn < ceil_div(Down, strands); ++turn) {
          const int team = (turn * strands) + (thread % strands);
          if (exists && team < Down) total.merge(held[(item * pitch) + team]);
        }
        merge_in_warp<strands>(total);
        if (exists && thread % strands == 0) use(first + (item / Across), item % Across, total);
      }
      __syncthreads();
    }
  }
}

}  // namespace kernels
