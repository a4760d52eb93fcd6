// cuDNN's fast kernels for half types want dozens of input channels, and a network's first layer has one or three. So
// the block of pixels that the filter steps over is moved into channels, and a few neighbouring outputs of a row are
// taken as one pixel, which leaves their memory as it is. A 7x7 filter with stride 2 from 3 to 64 channels becomes a
// 4x2 one with stride 1 from 48 to 256, whose filters are four shifted copies of the original ones.
#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/fused_convolution.hpp"
#include "ops/image/images.hpp"
#include "ops/image/widened_convolution.hpp"

namespace autograd::detail::passes {
namespace {

using kernels::ceil_div;
using Pass = Convolution::Pass;

constexpr int pack = kernels::SpaceToDepth::pack;

/// The wider convolution that gives the same `y` as one of `x` and `w`.
struct Widened {
  Widened(const Sliding& before, const Layout& x, const Shape& w, const Shape& y) : sliding(before), narrow(w) {
    constexpr std::int64_t enough_channels = 64;
    constexpr std::int64_t most_together = 4;
    Shape image_shape = x.shape;
    Shape filter_shape = w;
    for (std::size_t d = 0; d < 2; ++d) {
      const std::int64_t stride = before.stride[1 + d];
      if (stride > w[2 + d] || before.dilation[1 + d] != 1) continue;
      if (d == 1) {
        together = most_together;
        while (together > 1 && (y[3] % together != 0 || w[1] * image.block[0] * stride * together > enough_channels))
          together /= 2;
        filter.shift = static_cast<int>(stride);
      }
      const std::int64_t block = stride * together;
      if (block == 1) continue;
      sliding.stride[1 + d] = 1;
      image.block[d] = filter.block[d] = static_cast<int>(block);
      image.padding[d] = static_cast<int>(std::exchange(sliding.padding[1 + d], 0));
      filter_shape[2 + d] = ceil_div(w[2 + d] + block - stride, block);
      adds_taps |= filter_shape[2 + d] * block > w[2 + d];
      image_shape[2 + d] = (y[2 + d] / together) + filter_shape[2 + d] - 1;
    }
    filter_shape[0] *= together;
    image_shape[1] = filter_shape[1] = ceil_div(w[1] * image.block[0] * image.block[1], pack) * pack;
    image.result = dense(std::move(image_shape), x.dtype, x.device, MemoryFormat::channels_last);
    filter.result = dense(std::move(filter_shape), x.dtype, x.device, MemoryFormat::channels_last);
    output = {y[0], y[1] * together, y[2], y[3] / together};
  }

  template <class Plain>
  [[nodiscard]] Tensor convolve(const Plain& op, const Tensors& inputs) const {
    return adds_taps ? apply_one(WidenedConvolution{op, filter, narrow}, inputs) : apply_one(op, inputs);
  }

  /// The gradient of the narrow filters, from that of the wide ones.
  [[nodiscard]] Tensor filter_gradient(const Tensor& wide) const {
    const auto [rows, columns] = filter.block;
    const Tensor blocks = wide.narrow(1, 0, narrow[1] * rows * columns).unflatten(1, {rows, columns, narrow[1]});
    const Tensor copies =
        blocks.permute({0, 4, 1, 5, 2, 3}).reshape({together, narrow[0], wide.size(2) * rows, -1, narrow[1]});
    Tensor sum;
    for (std::int64_t copy = 0; copy < together; ++copy) {
      const Tensor part = copies.select(0, copy).narrow(1, 0, narrow[2]).narrow(2, copy * filter.shift, narrow[3]);
      sum = sum.defined() ? sum + part : part.to(compute_type(wide.dtype()));
    }
    return packed_images(sum.permute({0, 3, 1, 2}).to(wide.dtype()));
  }

  Sliding sliding;
  Shape narrow;  ///< Of the filters.
  SpaceToDepth image;
  SpaceToDepth filter;
  Shape output;
  std::int64_t together = 1;  ///< The outputs of a row that make one pixel.
  bool adds_taps = false;
};

/// The memory of packed channels-last `images`, as such images of `shape`.
Tensor regrouped(const Tensor& images, const Shape& shape) {
  return images.permute({0, 2, 3, 1}).view({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

/// Replaces steps, and lets a filter's gradient read the image that its forward pass widened.
class Widener {
 public:
  explicit Widener(Rewriter& trace) : trace_(trace) {}

  void widen(const Match<Convolution>& step) {
    if (step.op.pass == Pass::forward) {
      forward(step, [](const Widened& wide, const Tensors& inputs) {
        return wide.convolve(Convolution{Pass::forward, wide.sliding, wide.output}, inputs);
      });
    } else if (step.op.pass == Pass::backward_filter) {
      backward_filter(step);
    }
  }

  void widen(const Match<FusedConvolution>& step) {
    forward(step, [&](const Widened& wide, Tensors inputs) {
      inputs[2] = packed(inputs[2].expand({wide.together, -1, 1, 1}).reshape({-1, 1, 1}));
      if (inputs.size() > 3) inputs[3] = regrouped(inputs[3], wide.output);
      return wide.convolve(FusedConvolution{wide.sliding, wide.output, step.op.relu}, inputs);
    });
  }

 private:
  struct Image {
    Value narrow;
    SpaceToDepth how;
    Value wide;
  };

  [[nodiscard]] bool has_few_channels(const Sliding& sliding, const Layout& x) const {
    return x.shape.size() == 4 && x.shape[1] < pack && sliding.groups == 1 && x.numel() > 0 &&
           trace_.pays(is_half(x.dtype));
  }

  /// `convolve(widened, inputs)` is given the step's inputs with the first two widened.
  template <class Kind, class Convolve>
  void forward(const Match<Kind>& step, const Convolve& convolve) {
    const Value& x = step.inputs[0];
    const Value& w = step.inputs[1];
    if (!has_few_channels(step.op.sliding, x.layout)) return;
    const Widened wide{step.op.sliding, x.layout, w.layout.shape, step.op.shape};
    const bool lasts = is_final_at(trace_, x, step.id);
    Value image;
    const bool replaced = trace_.replace({step.id}, [&](Draft& draft) {
      Tensors inputs = draft[step.inputs];
      inputs[0] = wide_image(draft, x, wide.image);
      inputs[1] = apply_one(wide.filter, {draft[uncopied(trace_, w)]});
      image = draft.keep(inputs[0]);
      draft.define(step.outputs[0], regrouped(convolve(wide, inputs), step.op.shape));
    });
    if (replaced && lasts) images_.push_back({x, wide.image, image});
  }

  void backward_filter(const Match<Convolution>& step) {
    const Value& dy = step.inputs[0];
    const Value& x = step.inputs[1];
    if (!has_few_channels(step.op.sliding, x.layout)) return;
    const Widened wide{step.op.sliding, x.layout, step.op.shape, dy.layout.shape};
    trace_.replace({step.id}, [&](Draft& draft) {
      const Tensor gradient = apply_one(Convolution{Pass::backward_filter, wide.sliding, wide.filter.result.shape},
                                        {regrouped(draft[dy], wide.output), wide_image(draft, x, wide.image)});
      draft.define(step.outputs[0], wide.filter_gradient(gradient));
    });
  }

  Tensor wide_image(Draft& draft, const Value& x, const SpaceToDepth& op) const {
    for (const auto& [narrow, how, wide] : images_) {
      if (same_value(narrow, x) && how.block == op.block && how.padding == op.padding &&
          same_layout(how.result, op.result))
        return draft[wide];
    }
    return apply_one(op, {draft[uncopied(trace_, x)]});
  }

  Rewriter& trace_;
  std::vector<Image> images_;
};

}  // namespace

void widen_few_channels(Rewriter& trace) {
  Widener widener{trace};
  for (const StepId id : trace.steps()) {
    if (const auto plain = trace.as<Convolution>(id)) widener.widen(*plain);
    if (const auto fused = trace.as<FusedConvolution>(id)) widener.widen(*fused);
  }
}

}  // namespace autograd::detail::passes
