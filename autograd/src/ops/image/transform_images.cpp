#include "ops/image/transform_images.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "device/launch.hpp"
#include "kernels/transform_images.hpp"

namespace autograd {
namespace detail {
namespace {

constexpr std::string_view op_name = "ImageTransform";

void check_images(const Tensor& images) {
  require(images.dtype() == uint8 && images.dim() == 4 && images.size(1) <= kernels::ImageRule::most_channels, op_name,
          "expected uint8 pictures (N, C, H, W) of at most {} channels, got {} {}", kernels::ImageRule::most_channels,
          images.dtype(), images.shape());
}

kernels::ImageRule rule_for(const data::ImageTransform& transform, const Shape& shape) {
  constexpr std::int64_t longest_side = 16'384;
  const std::int64_t channels = shape[1];
  require(transform.padding >= 0 && transform.padding <= longest_side, op_name,
          "expected a padding from 0 to {}, got {}", longest_side, transform.padding);
  const ImageSize padded{shape[2] + (2 * transform.padding), shape[3] + (2 * transform.padding)};
  require(padded.height <= longest_side && padded.width <= longest_side, op_name,
          "expected sides of at most {} after padding, got {}x{}", longest_side, padded.height, padded.width);
  const ImageSize size = transform.random_crop.value_or(padded);
  require(size.height > 0 && size.height <= padded.height && size.width > 0 && size.width <= padded.width, op_name,
          "cannot take {}x{} from pictures that are {}x{} after padding", size.height, size.width, padded.height,
          padded.width);

  kernels::ImageRule rule{.padding = static_cast<int>(transform.padding),
                          .height = static_cast<int>(size.height),
                          .width = static_cast<int>(size.width),
                          .flips = transform.random_flip};
  const auto of_channel = [&](const char* what, const std::vector<double>& values, std::int64_t channel) {
    require(values.size() == 1 || std::ssize(values) == channels, op_name, "expected 1 or {} values of {}, got {}",
            channels, what, values);
    return values[values.size() == 1 ? 0 : channel];
  };
  for (std::int64_t c = 0; c < channels; ++c) {
    const double mean = of_channel("mean", transform.mean, c);
    const double deviation = of_channel("std", transform.std, c);
    require(deviation > 0 && std::isfinite(mean), op_name, "expected a finite mean and a std above 0, got {} and {}",
            mean, deviation);
    rule.scale[c] = static_cast<float>(1 / (255 * deviation));
    rule.shift[c] = static_cast<float>(-mean / deviation);
  }
  return rule;
}

/// Inputs: uint8 pictures (M, C, H, W) with any strides; packed int64 seeds (N); and optionally packed int64 rows (N),
/// which pick among the pictures and are in range. Output: channels-last (N, C, height, width).
struct TransformImages final : Op {
  kernels::ImageRule rule{};
  DType dtype{};

  bool operator==(const TransformImages&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ImageTransform"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Shape shape{inputs[1].numel(), inputs[0].size(1), rule.height, rule.width};
    return {{dense(shape, dtype, inputs[0].device(), MemoryFormat::channels_last)}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Layout& images = layout_of(inputs[0]);
    launch(images.device, kernels::TransformImages{
                              .rule = rule,
                              .source = data_of<std::uint8_t>(inputs[0]),
                              .strides = {images.strides[0], images.strides[1], images.strides[2], images.strides[3]},
                              .channels = static_cast<int>(images.shape[1]),
                              .source_height = static_cast<int>(images.shape[2]),
                              .source_width = static_cast<int>(images.shape[3]),
                              .count = inputs[1].numel(),
                              .seeds = data_of<std::int64_t>(inputs[1]),
                              .rows = inputs.size() > 2 ? data_of<std::int64_t>(inputs[2]) : nullptr,
                              .output = data_of(outputs[0]),
                              .type = kernel_type(dtype)});
  }
};

}  // namespace

Tensor transform_images(const data::ImageTransform& transform, const Tensor& images, const Tensor& rows,
                        const Tensor& seeds) {
  check_images(images);
  require(is_floating_point(transform.dtype), op_name, "expected a floating-point dtype, got {}", transform.dtype);
  TransformImages op;
  op.rule = rule_for(transform, images.shape());
  op.dtype = transform.dtype;
  return apply_one(std::move(op), rows.defined() ? Tensors{images, seeds, rows} : Tensors{images, seeds});
}

}  // namespace detail

Tensor data::ImageTransform::operator()(const Tensor& images) const {
  detail::check_images(images);
  const TensorOptions options{int64, images.device()};
  const Shape shape{images.size(0)};
  const bool chooses = random_crop || random_flip;
  return detail::transform_images(*this, images, {},
                                  chooses ? randint(INT64_MAX, shape, options) : zeros(shape, options));
}

}  // namespace autograd
