// cuDNN's fast kernels for half types read eight channels at a time, and a network's first layer has one or three. With
// a stride, each block of pixels that the filter steps over is folded into channels, so a 7x7 filter with stride 2 over
// 3 channels becomes a 4x4 one with stride 1 over 12. Then zeros fill the channels up to a multiple of eight.
#include <cstdlib>

#include "compile/passes/passes.hpp"
#include "compile/passes/uncopied.hpp"
#include "ops/convolution.hpp"
#include "ops/images.hpp"
#include "ops/space_to_depth.hpp"

namespace autograd::detail::passes {
namespace {

using kernels::ceil_div;
using Pass = Convolution::Pass;

struct Strategy {
  int multiple = 8;  ///< Of the channels.
  bool folds = true;
};

/// The environment can choose, for any device and type, so that the ways can be timed against each other.
std::optional<Strategy> strategy_for(const Layout& image) {
  constexpr const char* variable = "AUTOGRAD_FEW_CHANNELS";
  const char* const chosen = std::getenv(variable);
  if (chosen == nullptr)
    return image.device.is_cuda() && is_half(image.dtype) ? std::optional{Strategy{}} : std::nullopt;
  const std::string_view name = chosen;
  if (name == "off") return std::nullopt;
  require(name == "fold" || name == "pad4" || name == "pad8", variable, "expected off, pad4, pad8 or fold, got {}",
          name);
  return Strategy{name == "pad4" ? 4 : 8, name == "fold"};
}

/// The wider convolution that gives the same `y` as one of `x` and `w`.
struct Widened {
  Widened(Strategy strategy, const Sliding& before, const Layout& x, const Shape& w, const Shape& y) : sliding(before) {
    Shape image_shape = x.shape;
    Shape filter_shape = w;
    for (std::size_t d = 0; d < 2; ++d) {
      const std::int64_t stride = sliding.stride[1 + d];
      if (!strategy.folds || stride == 1 || stride > w[2 + d] || sliding.dilation[1 + d] != 1) continue;
      image.block[d] = filter.block[d] = static_cast<int>(std::exchange(sliding.stride[1 + d], 1));
      image.padding[d] = static_cast<int>(std::exchange(sliding.padding[1 + d], 0));
      filter_shape[2 + d] = ceil_div(w[2 + d], stride);
      image_shape[2 + d] = y[2 + d] + filter_shape[2 + d] - 1;
    }
    image_shape[1] = filter_shape[1] =
        ceil_div(w[1] * image.block[0] * image.block[1], strategy.multiple) * strategy.multiple;
    image.result = dense(std::move(image_shape), x.dtype, x.device, MemoryFormat::channels_last);
    filter.result = dense(std::move(filter_shape), x.dtype, x.device, MemoryFormat::channels_last);
  }

  /// The part of a widened filter that stands for one of `shape`.
  [[nodiscard]] Tensor narrowed(const Tensor& wide, const Shape& shape) const {
    const auto [rows, columns] = filter.block;
    const Tensor blocks = wide.narrow(1, 0, shape[1] * rows * columns)
                              .view({shape[0], rows, columns, shape[1], wide.size(2), wide.size(3)});
    return blocks.permute({0, 3, 4, 1, 5, 2})
        .reshape({shape[0], shape[1], wide.size(2) * rows, wide.size(3) * columns})
        .narrow(2, 0, shape[2])
        .narrow(3, 0, shape[3]);
  }

  Sliding sliding;
  SpaceToDepth image;
  SpaceToDepth filter;
};

/// An image that a forward pass has widened, for its filter's gradient to read.
struct WidenedImage {
  Value narrow;
  SpaceToDepth how;
  Value wide;

  [[nodiscard]] bool serves(const Value& x, const SpaceToDepth& op) const {
    return same_value(narrow, x) && how.block == op.block && how.padding == op.padding &&
           same_layout(how.result, op.result);
  }
};

}  // namespace

void widen_few_channels(Rewriter& trace) {
  std::vector<WidenedImage> made;
  trace.for_each<Convolution>([&](const Match<Convolution>& step) {
    if (step.op.pass == Pass::backward_data || step.op.sliding.groups != 1 || step.op.shape.size() != 4) return;
    const bool forward = step.op.pass == Pass::forward;
    const Value& x = step.inputs[forward ? 0 : 1];
    const Value& w = forward ? step.inputs[1] : step.outputs[0];
    const Value& y = forward ? step.outputs[0] : step.inputs[0];
    const std::optional<Strategy> strategy = strategy_for(x.layout);
    if (!strategy || x.layout.shape[1] >= strategy->multiple || x.layout.numel() == 0) return;

    const Widened wide{*strategy, step.op.sliding, x.layout, w.layout.shape, y.layout.shape};
    const auto earlier =
        std::ranges::find_if(made, [&](const WidenedImage& image) { return image.serves(x, wide.image); });
    const bool shareable = earlier == made.end() && is_final_at(trace, x, step.id);
    Value image;
    const bool replaced = trace.replace({step.id}, [&](Draft& draft) {
      const Tensor wide_x =
          earlier != made.end() ? draft[earlier->wide] : apply_one(wide.image, {draft[uncopied(trace, x)]});
      image = draft.keep(wide_x);
      if (forward) {
        const Tensor wide_w = apply_one(wide.filter, {draft[uncopied(trace, w)]});
        draft.define(y, convolve({Pass::forward, wide.sliding, y.layout.shape}, wide_x, wide_w));
      } else {
        const Tensor wide_dw =
            convolve({Pass::backward_filter, wide.sliding, wide.filter.result.shape}, draft[y], wide_x);
        draft.define(w, packed_images(wide.narrowed(wide_dw, w.layout.shape)));
      }
    });
    if (replaced && shareable) made.push_back({x, wide.image, image});
  });
}

}  // namespace autograd::detail::passes
