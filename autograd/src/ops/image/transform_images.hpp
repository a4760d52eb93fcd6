#pragma once

#include "autograd/data/image_transform.hpp"
#include "core/op.hpp"
#include "kernels/transform_images.hpp"

namespace autograd::detail {

/// Inputs: uint8 pictures (M, C, H, W) with any strides; packed int64 seeds (N); and optionally packed int64 rows (N),
/// which pick among the pictures and are in range. Output: channels-last (N, C, height, width).
struct TransformImages final : Op {
  kernels::ImageRule rule{};
  DType dtype{};

  bool operator==(const TransformImages&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ImageTransform"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// Checks the transform against the pictures and applies the op. `rows` may be undefined.
Tensor transform_images(const data::ImageTransform& transform, const Tensor& images, const Tensor& rows,
                        const Tensor& seeds);

}  // namespace autograd::detail
