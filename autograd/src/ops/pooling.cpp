#include "autograd/functional/pooling.hpp"
#include "autograd/math.hpp"
#include "core/launch.hpp"
#include "kernels/max_pool.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

using kernels::Pooling;

Layout images_for(const Pooling& shape, int height, int width, DType dtype, Device device) {
  return dense({shape.batch, shape.channels, height, width}, dtype, device, MemoryFormat::channels_last);
}

/// (dy, winners) -> dx
struct MaxPoolBackward final : Op {
  explicit MaxPoolBackward(const Pooling& sizes) : shape(sizes) {}
  Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool2d_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{images_for(shape, shape.rows.input, shape.columns.input, inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::MaxPoolBackward{shape, data_of(inputs[0]), data_of<std::int32_t>(inputs[1]), data_of(outputs[0])});
  }
};

/// Packed channels-last x -> (y, winners)
struct MaxPool final : Op {
  explicit MaxPool(const Pooling& sizes) : shape(sizes) {}
  Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool2d"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const auto pooled = [&](DType dtype) {
      return images_for(shape, shape.rows.output, shape.columns.output, dtype, inputs[0].device());
    };
    return {{pooled(inputs[0].dtype())}, Result::auxiliary(pooled(int32))};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::MaxPool{shape, data_of(inputs[0]), data_of(outputs[0]), data_of<std::int32_t>(outputs[1])});
  }

  [[nodiscard]] Tensors save(TensorSpan /*inputs*/, TensorSpan outputs,
                             const std::vector<bool>& /*needs*/) const override {
    return {outputs[1]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {apply_one(MaxPoolBackward{shape}, {packed(context.grad(), MemoryFormat::channels_last), context.saved[0]})};
  }
};

kernels::Window window(std::int64_t input, std::int64_t size, std::int64_t stride, std::int64_t padding,
                       std::int64_t dilation, bool ceil_mode) {
  constexpr std::string_view op = "max_pool2d";
  constexpr std::int64_t limit = std::int64_t{1} << 29;
  const auto positive = [](std::int64_t value) { return value >= 1 && value < limit; };
  require(positive(input) && positive(size) && positive(stride) && positive(dilation) && positive(size * dilation), op,
          "expected an image size, kernel size, stride and dilation in [1, 2^29), got {}, {}, {} and {}", input, size,
          stride, dilation);
  require(padding >= 0 && padding <= size / 2, op, "expected padding of at most half the kernel size {}, got {}", size,
          padding);
  const std::int64_t room = input + (2 * padding) - (((size - 1) * dilation) + 1) + (ceil_mode ? stride - 1 : 0);
  require(room >= 0, op, "a kernel of {} with dilation {} does not fit {} pixels with padding {}", size, dilation,
          input, padding);
  std::int64_t output = (room / stride) + 1;
  // The last window must start inside the image or its leading padding.
  if (ceil_mode && (output - 1) * stride >= input + padding) --output;
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  return {narrow(input), narrow(output), narrow(size), narrow(stride), narrow(padding), narrow(dilation)};
}

void check_images(std::string_view op, const Tensor& input) {
  require((input.dim() == 3 || input.dim() == 4) && is_floating_point(input.dtype()), op,
          "expected a floating-point input (N, C, H, W) or (C, H, W), got {} {}", input.dtype(), input.shape());
  require(input.size(-1) > 0 && input.size(-2) > 0, op, "expected images with pixels, got shape {}", input.shape());
}

/// Averages `dim` over `cells` spans, which overlap where they do not divide it evenly.
Tensor average_cells(const Tensor& input, std::int64_t dim, std::int64_t cells) {
  const std::int64_t size = input.size(dim);
  if (size % cells == 0) {
    Shape split = input.shape();
    split[dim] = size / cells;
    split.insert(split.begin() + dim, cells);
    return input.reshape(std::move(split)).mean(dim + 1);
  }
  Tensors means;
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    const std::int64_t start = cell * size / cells;
    const std::int64_t end = kernels::ceil_div((cell + 1) * size, cells);
    means.push_back(input.narrow(dim, start, end - start).mean(dim, {.keepdim = true}));
  }
  return cat(means, dim);
}

}  // namespace
}  // namespace detail

Tensor max_pool2d(const Tensor& input, Size2 kernel_size, const MaxPool2dOptions& options) {
  detail::check_images("max_pool2d", input);
  if (input.dim() == 3) return max_pool2d(input.unsqueeze(0), kernel_size, options).squeeze(0);
  detail::require(input.size(2) * input.size(3) <= INT32_MAX, "max_pool2d",
                  "expected fewer than 2^31 pixels in an image, got shape {}", input.shape());
  const Tensor x = detail::packed(detail::widen_on_cpu(input), MemoryFormat::channels_last);
  const Size2 stride = options.stride.value_or(kernel_size);
  const auto along = [&](std::int64_t dim, std::size_t side) {
    return detail::window(x.size(dim), kernel_size[side], stride[side], options.padding[side], options.dilation[side],
                          options.ceil_mode);
  };
  const kernels::Pooling shape{detail::kernel_type(x.dtype()), x.size(0), x.size(1), along(2, 0), along(3, 1)};
  return detail::apply_one(detail::MaxPool{shape}, {x}).to(input.dtype());
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output_size) {
  detail::check_images("adaptive_avg_pool2d", input);
  detail::require(output_size[0] > 0 && output_size[1] > 0, "adaptive_avg_pool2d",
                  "expected a positive output size, got {} by {}", output_size[0], output_size[1]);
  if (output_size[0] == 1 && output_size[1] == 1) return input.mean({-2, -1}, {.keepdim = true});
  const Tensor rows =
      detail::average_cells(input.to(detail::compute_type(input.dtype())), input.dim() - 2, output_size[0]);
  return detail::average_cells(rows, input.dim() - 1, output_size[1]).to(input.dtype());
}

}  // namespace autograd
