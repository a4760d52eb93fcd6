#include "autograd/nn/convolution.hpp"

#include <algorithm>
#include <span>
#include <tuple>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "base/check.hpp"
#include "nn/default_init.hpp"

namespace autograd::nn {
namespace {

using detail::require;

std::string layer_name(bool transposed, std::size_t rank) {
  return fmt::format("{}{}d", transposed ? "ConvTranspose" : "Conv", rank);
}

struct Geometry {
  std::int64_t in_channels;
  std::int64_t out_channels;
  std::span<const std::int64_t> kernel_size;
  std::int64_t groups;
  bool transposed;
};

/// The weight, channels-last so that no pass has to copy it, and the bias if there is one.
std::pair<Tensor, Tensor> make_parameters(const Geometry& geometry, bool has_bias) {
  const auto& [in, out, kernel_size, groups, transposed] = geometry;
  const std::string layer = layer_name(transposed, kernel_size.size());
  require(in > 0 && out > 0 && std::ranges::min(kernel_size) > 0, layer,
          "expected positive sizes, got {} and {} channels and a kernel of {}", in, out, kernel_size);
  require(groups > 0 && in % groups == 0 && out % groups == 0, layer,
          "expected groups that divide {} and {} channels, got {}", in, out, groups);
  Shape shape = transposed ? Shape{in, out / groups} : Shape{out, in / groups};
  for (const std::int64_t size : kernel_size) shape.push_back(size);
  const Tensor filters = empty(shape).contiguous(MemoryFormat::channels_last);
  const std::int64_t fan_in = filters.numel() / shape[0];
  return {detail::default_init(filters, fan_in), has_bias ? detail::default_init(empty({out}), fan_in) : Tensor{}};
}

}  // namespace

template <std::size_t Rank>
ConvNd<Rank>::ConvNd(std::int64_t in_channels, std::int64_t out_channels, Sizes<Rank> kernel_size,
                     const ConvOptions<Rank>& options)
    : options_(options) {
  require(!options.padding.same || options.stride.values == Sizes<Rank>{1}.values, layer_name(false, Rank),
          R"(expected a stride of 1 with padding "same", got {})", options.stride.values);
  std::tie(weight, bias) =
      make_parameters({in_channels, out_channels, kernel_size.values, options.groups, false}, options.bias);
}

template <std::size_t Rank>
Tensor ConvNd<Rank>::operator()(const Tensor& input) const try {
  const auto function = std::get<Rank - 1>(std::tuple{&conv1d, &conv2d, &conv3d});
  const auto& [stride, padding, dilation, groups, has_bias, mode] = options_;
  if (mode == PaddingMode::zeros) return function(input, weight, {bias, stride, padding, dilation, groups});

  Shape ends;
  for (std::size_t d = 0; d < Rank; ++d) {
    const std::int64_t total = padding.same ? (weight.size(2 + d) - 1) * dilation[d] : 2 * padding[d];
    ends.insert(ends.begin(), {total / 2, total - (total / 2)});
  }
  const PadMode how = mode == PaddingMode::reflect     ? PadMode::reflect
                      : mode == PaddingMode::replicate ? PadMode::replicate
                                                       : PadMode::circular;
  return function(pad(input, ends, {.mode = how}), weight, {bias, stride, 0, dilation, groups});
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

template <std::size_t Rank>
ConvTransposeNd<Rank>::ConvTransposeNd(std::int64_t in_channels, std::int64_t out_channels, Sizes<Rank> kernel_size,
                                       const ConvTransposeOptions<Rank>& options)
    : options_(options) {
  std::tie(weight, bias) =
      make_parameters({in_channels, out_channels, kernel_size.values, options.groups, true}, options.bias);
}

template <std::size_t Rank>
Tensor ConvTransposeNd<Rank>::operator()(const Tensor& input) const try {
  const auto function = std::get<Rank - 1>(std::tuple{&conv_transpose1d, &conv_transpose2d, &conv_transpose3d});
  return function(
      input, weight,
      {bias, options_.stride, options_.padding, options_.output_padding, options_.groups, options_.dilation});
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

template class ConvNd<1>;
template class ConvNd<2>;
template class ConvNd<3>;
template class ConvTransposeNd<1>;
template class ConvTransposeNd<2>;
template class ConvTransposeNd<3>;

}  // namespace autograd::nn
