/// @file
/// An input is (N, C, ...) or (C, ...), with one to three spatial dimensions in any order in memory. Results are
/// channels-last in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "autograd/error.hpp"
#include "autograd/functional/sizes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The zeros at both ends of each dimension; or "valid" for none; or "same" for as many as keep the input's size, which
/// needs a stride of 1. Any other text does not compile.
template <std::size_t Rank>
struct Padding : Sizes<Rank> {
  using Sizes<Rank>::Sizes;
  constexpr Padding(const Sizes<Rank>& sizes) noexcept : Sizes<Rank>(sizes) {}
  template <std::size_t Length>
  consteval Padding(const char (&name)[Length]) : Sizes<Rank>(0), same(std::string_view{name} == "same") {
    if (!same && std::string_view{name} != "valid") throw InvalidArgument(R"(padding is "same" or "valid")");
  }

  bool same = false;
};

/// The options of a convolution.
template <std::size_t Rank>
struct ConvOptions {
  Tensor bias{};  ///< (K)
  Sizes<Rank> stride = 1;
  Padding<Rank> padding = 0;
  Sizes<Rank> dilation = 1;
  std::int64_t groups = 1;
};

using Conv1dOptions = ConvOptions<1>;  ///< For `conv1d`.
using Conv2dOptions = ConvOptions<2>;  ///< For `conv2d`.
using Conv3dOptions = ConvOptions<3>;  ///< For `conv3d`.

/// @name Convolution
/// Cross-correlates `input` with `weight` (K, C / groups, ...), to give K channels.
/// @{
[[nodiscard]] Tensor conv1d(const Tensor& input, const Tensor& weight, const Conv1dOptions& options = {});
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options = {});
[[nodiscard]] Tensor conv3d(const Tensor& input, const Tensor& weight, const Conv3dOptions& options = {});
/// @}

/// The options of a transposed convolution.
template <std::size_t Rank>
struct ConvTransposeOptions {
  Tensor bias{};  ///< (K)
  Sizes<Rank> stride = 1;
  Sizes<Rank> padding = 0;         ///< Cut from both ends of the output.
  Sizes<Rank> output_padding = 0;  ///< Added to its far end; less than the stride or the dilation.
  std::int64_t groups = 1;
  Sizes<Rank> dilation = 1;
};

using ConvTranspose1dOptions = ConvTransposeOptions<1>;  ///< For `conv_transpose1d`.
using ConvTranspose2dOptions = ConvTransposeOptions<2>;  ///< For `conv_transpose2d`.
using ConvTranspose3dOptions = ConvTransposeOptions<3>;  ///< For `conv_transpose3d`.

/// @name Transposed convolution
/// The gradient of a convolution with respect to its input. `weight` is (C, K / groups, ...), and gives K channels.
/// @{
[[nodiscard]] Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                                      const ConvTranspose1dOptions& options = {});
[[nodiscard]] Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                                      const ConvTranspose2dOptions& options = {});
[[nodiscard]] Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                                      const ConvTranspose3dOptions& options = {});
/// @}

}  // namespace autograd
