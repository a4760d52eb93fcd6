#include "autograd/nn/convolution.hpp"

#include "autograd/creation.hpp"
#include "core/check.hpp"
#include "nn/default_init.hpp"

namespace autograd::nn {

using detail::require;

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2 kernel_size, const Conv2dOptions& options)
    : options_(options) {
  require(in_channels > 0 && out_channels > 0 && kernel_size.height > 0 && kernel_size.width > 0, "Conv2d",
          "expected positive sizes, got {} and {} channels and a {} by {} kernel", in_channels, out_channels,
          kernel_size.height, kernel_size.width);
  require(options.groups > 0 && in_channels % options.groups == 0 && out_channels % options.groups == 0, "Conv2d",
          "expected groups that divide {} and {} channels, got {}", in_channels, out_channels, options.groups);
  const Tensor filters = empty({out_channels, in_channels / options.groups, kernel_size.height, kernel_size.width});
  const std::int64_t fan_in = filters.numel() / out_channels;
  weight = detail::default_init(filters.contiguous(MemoryFormat::channels_last), fan_in);
  if (options.bias) bias = detail::default_init(empty({out_channels}), fan_in);
}

Tensor Conv2d::operator()(const Tensor& input) const {
  return conv2d(input, weight, {bias, options_.stride, options_.padding, options_.dilation, options_.groups});
}

void Conv2d::members(Members& visit) {
  visit.parameter("weight", weight);
  visit.parameter("bias", bias);
}

}  // namespace autograd::nn
