// What the ops on channels-last tensors (N, C, ...) share.
#pragma once

#include <algorithm>

#include "device/calls.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {

/// Beyond three spatial dimensions, the outer ones all count as depth.
inline Images images_of(const Shape& shape) {
  const std::int64_t rank = std::ssize(shape);
  return {.n = shape[0],
          .c = shape[1],
          .d = rank > 4 ? product(shape, 2, rank - 2) : 1,
          .h = rank > 3 ? shape[rank - 2] : 1,
          .w = rank > 2 ? shape[rank - 1] : 1};
}
inline Images images_of(const Tensor& tensor) { return images_of(tensor.shape()); }

/// A packed channels-last layout of `shape`, with the type and device of `like`.
inline Layout image_layout(const Shape& shape, const Tensor& like) {
  return dense(shape, like.dtype(), like.device(), MemoryFormat::channels_last);
}

inline Tensor packed_images(const Tensor& tensor) { return packed(tensor, MemoryFormat::channels_last); }

/// A view of packed channels-last images, or filters, as (pixels, channels).
inline Tensor pixel_rows(const Tensor& images) { return images.movedim(1, -1).reshape({-1, images.size(1)}); }

/// The other way round.
inline Tensor as_images(const Tensor& rows, Shape shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return rows.view(std::move(shape)).movedim(-1, 1);
}

/// A view of `values` (C) that broadcasts along the channels of a tensor of `rank` dimensions.
inline Tensor per_channel(const Tensor& values, std::int64_t rank) {
  Shape shape(rank - 1, 1);
  shape[0] = values.numel();
  return values.view(std::move(shape));
}

/// How messages write a batch with one to three spatial dimensions, and a single image.
inline std::string image_forms(std::size_t rank) {
  return fmt::format("(N, C, {0}) or (C, {0})", std::array{"L", "H, W", "D, H, W"}.at(rank - 1));
}

}  // namespace autograd::detail
