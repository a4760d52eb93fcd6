// The public poolings and `interpolate`: each checks its arguments, and describes its windows to an op of pooling.hpp.
#include <cmath>
#include <span>

#include "autograd/functional/interpolate.hpp"
#include "autograd/functional/pooling.hpp"
#include "core/modes.hpp"
#include "ops/image/images.hpp"
#include "ops/image/pooling.hpp"

namespace autograd {
namespace detail {
namespace {

using kernels::Window;
using Rule = kernels::Resampling::Rule;
using List = std::span<const std::int64_t>;

/// The input of a public function, and the windows over it.
class PoolingRequest {
 public:
  PoolingRequest(std::string_view op, const Tensor& input, std::size_t rank)
      : op_(op), input_(input), rank_(static_cast<std::int64_t>(rank)) {
    if ((input.dim() != rank_ + 1 && input.dim() != rank_ + 2) || !is_floating_point(input.dtype())) {
      fail(op, "expected a floating-point input {}, got {} {}", image_forms(rank), input.dtype(), input.shape());
    }
    for (std::int64_t d = 0; d < rank_; ++d) {
      require(is_size(input.size(d - rank_)), op, "expected images with sides in [1, 2^29), got shape {}",
              input.shape());
      window(d).input = static_cast<int>(input.size(d - rank_));
    }
  }

  /// Sets the window of the spatial dimension `d` to one that slides.
  void slide(std::int64_t d, std::int64_t size, std::int64_t stride, std::int64_t padding, std::int64_t dilation,
             bool ceil_mode) {
    const int input = window(d).input;
    require(is_size(size) && is_size(stride) && is_size(dilation) && is_size(size * dilation), op_,
            "expected a kernel size, stride and dilation in [1, 2^29), got {}, {} and {}", size, stride, dilation);
    require(padding >= 0 && padding <= size / 2, op_, "expected padding of at most half the kernel size {}, got {}",
            size, padding);
    const std::int64_t room = input + (2 * padding) - (((size - 1) * dilation) + 1) + (ceil_mode ? stride - 1 : 0);
    require(room >= 0, op_, "a kernel of {} with dilation {} does not fit {} pixels with padding {}", size, dilation,
            input, padding);
    std::int64_t output = (room / stride) + 1;
    // The last window must start inside the image or its leading padding.
    if (ceil_mode && (output - 1) * stride >= input + padding) --output;
    const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
    window(d) = {input, narrow(output), narrow(size), narrow(stride), narrow(padding), narrow(dilation)};
  }

  /// Sets the windows to those that give `outputs` pixels.
  PoolingRequest& adapt(List outputs) {
    for (std::int64_t d = 0; d < rank_; ++d) {
      require(is_size(outputs[d]), op_, "expected a positive output size below 2^29, got {}", outputs);
      Window& along = window(d);
      along.output = static_cast<int>(outputs[d]);
      along.adaptive = along.input % along.output != 0;
      along.stride = std::max(along.input / along.output, 1);
      along.size = along.adaptive ? std::min(along.stride + 2, along.input) : along.stride;
    }
    return *this;
  }

  [[nodiscard]] Tensor max_pool() const {
    return apply([&](const kernels::Pooling& shape) {
      require(std::int64_t{shape.windows[0].size} * shape.windows[1].size <= INT32_MAX / shape.windows[2].size, op_,
              "expected windows of fewer than 2^31 pixels, got {}",
              std::array{shape.windows[0].size, shape.windows[1].size, shape.windows[2].size});
      return MaxPool{shape};
    });
  }

  [[nodiscard]] Tensor resample(Rule rule, const std::array<double, 3>& scales = {1, 1, 1}) const {
    return apply([&](const kernels::Pooling& shape) { return Resample{{shape, rule, scales}}; });
  }

  [[nodiscard]] Tensor adaptive_average() const {
    // One result for each channel is a mean, which takes any order in memory and fuses with its neighbours.
    if (kernels::Pooling{.windows = windows_}.output().count() > 1) return resample(Rule::mean);
    const Shape last_three{-3, -2, -1};
    return input_.mean(Shape(last_three.end() - rank_, last_three.end()), {.keepdim = true});
  }

 private:
  static bool is_size(std::int64_t value) { return value >= 1 && value < (1 << 29); }
  Window& window(std::int64_t d) { return windows_[3 - rank_ + d]; }
  [[nodiscard]] bool is_batched() const { return input_.dim() == rank_ + 2; }
  [[nodiscard]] Tensor batch() const { return is_batched() ? input_ : input_.unsqueeze(0); }

  template <class MakeOp>
  [[nodiscard]] Tensor apply(const MakeOp& make_op) const {
    const Tensor x = packed_images(widen_on_cpu(batch()));
    const Tensor y =
        apply_one(make_op({kernel_type(x.dtype()), x.size(0), x.size(1), windows_}), {x}).to(input_.dtype());
    return is_batched() ? y : y.squeeze(0);
  }

  std::string_view op_;
  Tensor input_;
  std::int64_t rank_;
  std::array<Window, 3> windows_{};
};

template <std::size_t Rank>
Tensor max_pool(std::string_view op, const Tensor& input, Sizes<Rank> kernel_size,
                const MaxPoolOptions<Rank>& options) {
  PoolingRequest request{op, input, Rank};
  const Sizes<Rank> stride = options.stride.value_or(kernel_size);
  for (std::size_t d = 0; d < Rank; ++d)
    request.slide(d, kernel_size[d], stride[d], options.padding[d], options.dilation[d], options.ceil_mode);
  return request.max_pool();
}

template <std::size_t Rank>
Tensor avg_pool(std::string_view op, const Tensor& input, Sizes<Rank> kernel_size,
                const AvgPoolOptions<Rank>& options) {
  PoolingRequest request{op, input, Rank};
  const Sizes<Rank> stride = options.stride.value_or(kernel_size);
  for (std::size_t d = 0; d < Rank; ++d)
    request.slide(d, kernel_size[d], stride[d], options.padding[d], 1, options.ceil_mode);
  if (!options.divisor_override) return request.resample(options.count_include_pad ? Rule::padded_mean : Rule::mean);
  require(*options.divisor_override != 0, op, "expected a divisor_override other than 0");
  return request.resample(Rule::scaled_sum, {1, 1, 1 / static_cast<double>(*options.divisor_override)});
}

/// The spatial rank of the input, if the options suit it.
std::size_t check_interpolation(const Tensor& input, const InterpolateOptions& options) {
  constexpr std::string_view op = "interpolate";
  using enum InterpolateMode;
  require(input.dim() >= 3 && input.dim() <= 5, op,
          "expected an input (N, C, ...) with 1 to 3 spatial dimensions, got {}", input.shape());
  const auto rank = static_cast<std::size_t>(input.dim() - 2);
  const std::size_t given = options.size.count() + options.scale_factor.count();
  require((options.size.count() == 0) != (options.scale_factor.count() == 0), op,
          "expected one of size and scale_factor");
  require(given == 1 || given == rank, op, "expected 1 or {} sizes or scale factors for input {}, got {}", rank,
          input.shape(), given);
  const bool blends = options.mode == linear || options.mode == bilinear || options.mode == trilinear;
  require(!blends || options.mode == std::array{linear, bilinear, trilinear}[rank - 1], op,
          "expected the mode {} for input {}", std::array{"linear", "bilinear", "trilinear"}[rank - 1], input.shape());
  require(options.mode != bicubic || rank == 2, op, "the mode bicubic needs an input (N, C, H, W), got {}",
          input.shape());
  require(blends || options.mode == bicubic || !options.align_corners, op,
          "align_corners needs the mode linear, bilinear, bicubic or trilinear");
  return rank;
}

Shape interpolated_sizes(const Tensor& input, const InterpolateOptions& options) {
  Shape sizes;
  for (std::int64_t d = 0; d < input.dim() - 2; ++d) {
    if (options.size.count() > 0) {
      sizes.push_back(options.size[d]);
      continue;
    }
    const double size = std::floor(static_cast<double>(input.size(2 + d)) * options.scale_factor[d]);
    require(size >= 1 && size <= INT32_MAX, "interpolate", "a scale_factor of {} gives {} pixels for input {}",
            options.scale_factor[d], size, input.shape());
    sizes.push_back(static_cast<std::int64_t>(size));
  }
  return sizes;
}

/// The input pixels to each output pixel along the spatial dimension `d`.
double interpolation_scale(std::int64_t d, const Shape& inputs, const Shape& outputs,
                           const InterpolateOptions& options) {
  const std::int64_t input = inputs[d];
  const std::int64_t output = outputs[d];
  // A side that keeps its size is copied, whatever the factor; in the mode bicubic, as in PyTorch's gradient, only if
  // both do.
  if (options.mode == InterpolateMode::bicubic ? inputs == outputs : input == output) return 1;
  if (options.align_corners) return output > 1 ? static_cast<double>(input - 1) / static_cast<double>(output - 1) : 0;
  if (options.scale_factor.count() > 0 && !options.recompute_scale_factor) return 1 / options.scale_factor[d];
  return static_cast<double>(input) / static_cast<double>(output);
}

}  // namespace
}  // namespace detail

// max_pool2d, avg_pool2d, adaptive_max_pool2d and adaptive_avg_pool2d, for each rank.
#define AUTOGRAD_POOLINGS(N)                                                                                          \
  Tensor max_pool##N##d(const Tensor& input, Sizes<N> kernel_size, const MaxPoolOptions<N>& options) {                \
    return detail::max_pool("max_pool" #N "d", input, kernel_size, options);                                          \
  }                                                                                                                   \
  Tensor avg_pool##N##d(const Tensor& input, Sizes<N> kernel_size, const AvgPoolOptions<N>& options) {                \
    return detail::avg_pool("avg_pool" #N "d", input, kernel_size, options);                                          \
  }                                                                                                                   \
  Tensor adaptive_max_pool##N##d(const Tensor& input, Sizes<N> output_size) {                                         \
    return detail::PoolingRequest{"adaptive_max_pool" #N "d", input, N}.adapt(output_size.values).max_pool();         \
  }                                                                                                                   \
  Tensor adaptive_avg_pool##N##d(const Tensor& input, Sizes<N> output_size) {                                         \
    return detail::PoolingRequest{"adaptive_avg_pool" #N "d", input, N}.adapt(output_size.values).adaptive_average(); \
  }
AUTOGRAD_POOLINGS(1)
AUTOGRAD_POOLINGS(2)
AUTOGRAD_POOLINGS(3)
#undef AUTOGRAD_POOLINGS

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  using detail::Rule;
  const std::size_t rank = detail::check_interpolation(input, options);
  const bool is_area = options.mode == InterpolateMode::area;
  const Shape sizes = detail::interpolated_sizes(input, options);
  const DType dtype = is_area ? input.dtype() : detail::widened_by_autocast(input.dtype(), input.device());
  detail::PoolingRequest request{"interpolate", input.to(dtype), rank};
  request.adapt(sizes);
  if (is_area) return request.adaptive_average();

  const Shape given(input.shape().begin() + 2, input.shape().end());
  std::array<double, 3> scales{1, 1, 1};
  for (std::size_t d = 0; d < rank; ++d) scales[3 - rank + d] = detail::interpolation_scale(d, given, sizes, options);
  if (options.mode == InterpolateMode::nearest) return request.resample(Rule::nearest, scales);
  if (options.mode == InterpolateMode::nearest_exact) return request.resample(Rule::nearest_exact, scales);
  if (options.mode == InterpolateMode::bicubic)
    return request.resample(options.align_corners ? Rule::cubic_corners : Rule::cubic, scales);
  return request.resample(options.align_corners ? Rule::linear_corners : Rule::linear, scales);
}

}  // namespace autograd
