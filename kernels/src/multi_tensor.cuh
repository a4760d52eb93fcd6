// One launch over many arrays. Each block takes a piece of one of them.
#pragma once

#include <span>

#include "device.cuh"

namespace kernels {

constexpr int batch_capacity = 256;

/// Travels as the kernel's argument, so a launch needs no copy to the device and a graph holds all of it. A `Slot` has
/// a `count` of elements.
template <class Slot>
struct Batch {
  /// The elements [begin, end) of the array `index`.
  struct Piece {
    int index;
    std::int64_t begin;
    std::int64_t end;
  };

  /// The slots from `first` on, or as many as fit.
  Batch(std::span<const Slot> all, std::size_t first, std::int64_t piece_size) : per_block(piece_size) {
    for (; size < batch_capacity && first + size < all.size(); ++size) {
      slots[size] = all[first + size];
      first_block[size + 1] = first_block[size] + static_cast<unsigned>(ceil_div(slots[size].count, per_block));
    }
  }

  [[nodiscard]] unsigned blocks() const { return first_block[size]; }

  [[nodiscard]] __device__ Piece piece() const {
    int index = 0;
    for (int step = batch_capacity / 2; step > 0; step /= 2) {
      if (index + step < size && first_block[index + step] <= blockIdx.x) index += step;
    }
    const std::int64_t begin = (blockIdx.x - first_block[index]) * per_block;
    const std::int64_t count = slots[index].count;
    return {index, begin, begin + per_block < count ? begin + per_block : count};
  }

  int size = 0;
  std::int64_t per_block;
  unsigned first_block[batch_capacity + 1] = {};
  Slot slots[batch_capacity] = {};
};

/// Where the whole packs of `Width` in a piece end, given all of its pointers. Pieces begin at a multiple of 16.
template <int Width, class Piece, class... Pointers>
__device__ std::int64_t packed_end(const Piece& piece, Pointers... pointers) {
  const bool aligned = (reinterpret_cast<std::uintptr_t>(pointers) | ...) % 16 == 0;
  return aligned ? piece.end / Width * Width : piece.begin;
}

}  // namespace kernels
