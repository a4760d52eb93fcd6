// Where each pixel of the smaller images stands for a block of its own in the larger, average pooling, the nearest
// pixel and their gradients only repeat a pixel or add up a block.
#include <bit>

#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "ops/image/images.hpp"
#include "ops/image/pooling.hpp"

namespace autograd::detail::passes {
namespace {

using Rule = kernels::Resampling::Rule;

/// Each pixel of a block is a read of its own.
constexpr std::int64_t largest_block = 8;

/// The side of a block along `dim`, or 0 if there are no blocks.
int side_of(const kernels::Resampling& how, std::size_t dim) {
  const kernels::Window& window = how.shape.windows[dim];
  const kernels::Window tiling{window.input, window.input / window.size, window.size, window.size};
  if (how.rule == Rule::mean || how.rule == Rule::padded_mean)
    return window == tiling && window.input % window.size == 0 ? window.size : 0;
  // Any other scale is rounded, and so may move the edge of a block.
  const int side = window.output / window.input;
  const bool is_exact = side * window.input == window.output && std::has_single_bit(static_cast<unsigned>(side)) &&
                        how.scales[dim] * side == 1;
  return is_exact && (how.rule == Rule::nearest || how.rule == Rule::nearest_exact) ? side : 0;
}

}  // namespace

void lower_resampling(Rewriter& trace) {
  trace.for_each<Resample>([&](const Match<Resample>& step) {
    const kernels::Resampling& how = step.op.how;
    const Shape sides{side_of(how, 0), side_of(how, 1), side_of(how, 2)};
    const std::int64_t count = sides[0] * sides[1] * sides[2];
    const Layout& result = step.outputs[0].layout;
    if (count == 0 || count > largest_block || result.numel() == 0) return;
    const bool repeats = how.pools() == how.transposed;
    const Images small = images_of((repeats ? step.inputs[0].layout : result).shape);
    const Shape blocks{small.n * small.d, sides[0], small.h, sides[1], small.w, sides[2], small.c};

    trace.replace({step.id}, [&](Draft& draft) {
      const Tensor x = pixel_rows(draft[step.inputs[0]]);
      const auto weighted = [&](const Tensor& t) { return how.pools() ? t / count : t; };
      Tensor y;
      if (repeats) {
        y = copy_as(weighted(x).view({blocks[0], 1, small.h, 1, small.w, 1, small.c}),
                    dense(blocks, x.dtype(), x.device()));
      } else {
        for (const Tensor& plane : x.view(blocks).unbind(1)) {
          for (const Tensor& line : plane.unbind(2)) {
            for (const Tensor& pixel : line.unbind(3)) y = y.defined() ? y + pixel : pixel.to(compute_type(x.dtype()));
          }
        }
        y = weighted(y).to(x.dtype());
      }
      draft.define(step.outputs[0], as_images(y, result.shape));
    });
  });
}

}  // namespace autograd::detail::passes
