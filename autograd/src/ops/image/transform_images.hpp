#pragma once

#include "autograd/data/image_transform.hpp"
#include "core/op.hpp"

namespace autograd::detail {

/// Checks the transform against the pictures and applies the op. `rows` may be undefined.
Tensor transform_images(const data::ImageTransform& transform, const Tensor& images, const Tensor& rows,
                        const Tensor& seeds);

}  // namespace autograd::detail
