#pragma once

#include <cstddef>
#include <cstdint>

#include "autograd/functional/convolution.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// What a convolution sees beyond the edges of its input.
enum class PaddingMode : std::uint8_t { zeros, reflect, replicate, circular };

/// The options of a convolution layer.
template <std::size_t Rank>
struct ConvOptions {
  Sizes<Rank> stride = 1;
  Padding<Rank> padding = 0;
  Sizes<Rank> dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PaddingMode padding_mode = PaddingMode::zeros;
};

/// A convolution with its own weight (out_channels, in_channels / groups, ...) and bias.
template <std::size_t Rank>
class ConvNd : public WeightedLayer {
 public:
  ConvNd(std::int64_t in_channels, std::int64_t out_channels, Sizes<Rank> kernel_size,
         const ConvOptions<Rank>& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  ConvOptions<Rank> options_;
};

/// ConvNd for inputs (N, C, L).
struct Conv1d : ConvNd<1> {
  using ConvNd::ConvNd;
};

/// ConvNd for inputs (N, C, H, W).
struct Conv2d : ConvNd<2> {
  using ConvNd::ConvNd;
};

/// ConvNd for inputs (N, C, D, H, W).
struct Conv3d : ConvNd<3> {
  using ConvNd::ConvNd;
};

/// The options of a transposed convolution layer.
template <std::size_t Rank>
struct ConvTransposeOptions {
  Sizes<Rank> stride = 1;
  Sizes<Rank> padding = 0;
  Sizes<Rank> output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  Sizes<Rank> dilation = 1;
};

/// A transposed convolution with its own weight (in_channels, out_channels / groups, ...) and bias.
template <std::size_t Rank>
class ConvTransposeNd : public WeightedLayer {
 public:
  ConvTransposeNd(std::int64_t in_channels, std::int64_t out_channels, Sizes<Rank> kernel_size,
                  const ConvTransposeOptions<Rank>& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  ConvTransposeOptions<Rank> options_;
};

/// ConvTransposeNd for inputs (N, C, L).
struct ConvTranspose1d : ConvTransposeNd<1> {
  using ConvTransposeNd::ConvTransposeNd;
};

/// ConvTransposeNd for inputs (N, C, H, W).
struct ConvTranspose2d : ConvTransposeNd<2> {
  using ConvTransposeNd::ConvTransposeNd;
};

/// ConvTransposeNd for inputs (N, C, D, H, W).
struct ConvTranspose3d : ConvTransposeNd<3> {
  using ConvTransposeNd::ConvTransposeNd;
};

}  // namespace autograd::nn
