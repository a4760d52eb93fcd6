#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudnn.h>

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace cudnnxx {

/// CUDA's own 16-bit float.
using half = __half;
/// CUDA's own bfloat16.
using bfloat16 = __nv_bfloat16;

namespace detail {

/// cuDNN's name for an element type, in `value`. Types that cuDNN does not know have no such member.
template <class T>
struct DataTypeOf {};

// clang-format off
template <> struct DataTypeOf<half>         { static constexpr cudnnDataType_t value = CUDNN_DATA_HALF; };
template <> struct DataTypeOf<bfloat16>     { static constexpr cudnnDataType_t value = CUDNN_DATA_BFLOAT16; };
template <> struct DataTypeOf<float>        { static constexpr cudnnDataType_t value = CUDNN_DATA_FLOAT; };
template <> struct DataTypeOf<double>       { static constexpr cudnnDataType_t value = CUDNN_DATA_DOUBLE; };
template <> struct DataTypeOf<std::int8_t>  { static constexpr cudnnDataType_t value = CUDNN_DATA_INT8; };
template <> struct DataTypeOf<std::uint8_t> { static constexpr cudnnDataType_t value = CUDNN_DATA_UINT8; };
template <> struct DataTypeOf<std::int32_t> { static constexpr cudnnDataType_t value = CUDNN_DATA_INT32; };
template <> struct DataTypeOf<std::int64_t> { static constexpr cudnnDataType_t value = CUDNN_DATA_INT64; };
template <> struct DataTypeOf<bool>         { static constexpr cudnnDataType_t value = CUDNN_DATA_BOOLEAN; };
// clang-format on

[[nodiscard]] constexpr bool is_float8(cudnnDataType_t type) noexcept {
  return type == CUDNN_DATA_FP8_E4M3 || type == CUDNN_DATA_FP8_E5M2;
}

}  // namespace detail

/// A type that a tensor can hold. A bool takes a byte.
template <class T>
concept Element = requires { detail::DataTypeOf<T>::value; };

/// cuDNN's name for an element type, for raw calls.
template <Element T>
inline constexpr cudnnDataType_t data_type_of = detail::DataTypeOf<T>::value;

/// Either 16-bit floating type.
template <class T>
concept HalfPrecision = std::same_as<T, half> || std::same_as<T, bfloat16>;

/// Either 8-bit floating type of fp8.hpp.
template <class T>
concept Float8 = Element<T> && detail::is_float8(data_type_of<T>);

/// half, bfloat16, float or double.
template <class T>
concept Floating = HalfPrecision<T> || std::same_as<T, float> || std::same_as<T, double>;

/// The type of scaling factors and of batch norm parameters for data of type T: double for double, else float.
template <class T>
using Scalar = std::conditional_t<std::same_as<T, double>, double, float>;

namespace detail {

struct Blending {
  double alpha = 1;
  double beta = 0;
  bool operator==(const Blending&) const = default;
};

}  // namespace detail

/// `output = alpha * result + beta * output`. With beta 0 the output is not read.
template <class T>
struct Blend {
  Scalar<T> alpha = 1;
  Scalar<T> beta = 0;

  constexpr operator detail::Blending() const noexcept { return {alpha, beta}; }
};

}  // namespace cudnnxx
