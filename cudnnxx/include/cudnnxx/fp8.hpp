#pragma once

/// \file
/// The 8-bit floating types. cudnnxx.hpp leaves them out, since CUDA's header for them is slow to compile.

#include <cuda_fp8.h>

#include <cudnnxx/element.hpp>

namespace cudnnxx {

/// CUDA's own FP8 with 3 bits of mantissa. It reaches 448, and has no infinity.
using float8_e4m3 = __nv_fp8_e4m3;
/// CUDA's own FP8 with 2 bits of mantissa. It reaches 57344.
using float8_e5m2 = __nv_fp8_e5m2;

namespace detail {

// clang-format off
template <> struct DataTypeOf<float8_e4m3> { static constexpr cudnnDataType_t value = CUDNN_DATA_FP8_E4M3; };
template <> struct DataTypeOf<float8_e5m2> { static constexpr cudnnDataType_t value = CUDNN_DATA_FP8_E5M2; };
// clang-format on

}  // namespace detail

}  // namespace cudnnxx
