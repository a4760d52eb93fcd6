// The CPU gives a GPU's FP8 results, by way of float32.
#include "device/cpu/float8.hpp"

#include <bit>
#include <vector>

#include "base/layout.hpp"
#include "device/cpu.hpp"
#include "device/cpu/blas.hpp"
#include "device/cpu/strided.hpp"
#include "kernels/folds.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Float8;

/// Each format is a float32 with fewer bits of mantissa, times a power of two.
struct ByteFormat {
  explicit ByteFormat(Float8 format)
      : dropped(format == Float8::e4m3 ? 20 : 21), unit(format == Float8::e4m3 ? 0x1p-120F : 0x1p-112F) {}

  /// `x` is in range, or NaN.
  [[nodiscard]] std::uint8_t encode(float x) const {
    const auto bits = std::bit_cast<std::uint32_t>(std::abs(x) * unit);
    const std::uint32_t nearest = (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
    return static_cast<std::uint8_t>(std::isnan(x) ? 0x7fU : nearest | (std::signbit(x) ? 0x80U : 0U));
  }

  [[nodiscard]] float decode(std::uint8_t byte) const {
    const float size = (byte & 0x7fU) == 0x7fU ? NAN : std::bit_cast<float>((byte & 0x7fU) << dropped) / unit;
    return byte >= 0x80 ? -size : size;
  }

  unsigned dropped;
  float unit;
};

std::vector<float> decoded(const void* bytes, std::int64_t count, Float8 format) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = ByteFormat{format}.decode(static_cast<const std::uint8_t*>(bytes)[i]);
  return values;
}

}  // namespace

template <>
void run(const kernels::Quantize& call) {
  kernels::Greatest<float> peak;
  for (std::int64_t j = 0; j < call.columns; ++j) peak.add(call.peaks[j]);
  const float factor = 1 / (*call.scale = kernels::scale_for(call.format, peak.value));
  std::vector<float> row(call.columns);
  for (std::int64_t i = 0; i < call.rows; ++i) {
    Strided{call.type, i * call.columns, 1, call.columns}.read(call.x, row.data());
    for (std::int64_t j = 0; j < call.columns; ++j) {
      const std::uint8_t byte = call.plain[(i * call.columns) + j] = ByteFormat{call.format}.encode(row[j] * factor);
      if (call.transposed != nullptr) call.transposed[(j * call.rows) + i] = byte;
    }
  }
}

void multiply_float8(const MatmulCall& call) {
  const MatmulCall::Problem& p = call.problem;
  require_blas_sizes("linear", {p.m, p.n, p.k});
  std::vector<float> c(p.m * p.n);
  std::vector<float> bias(p.n);
  gemm<float>(p.m, p.n, p.k, {decoded(call.a, p.m * p.k, *p.format).data(), p.k},
              {decoded(call.b, p.n * p.k, Float8::e4m3).data(), p.k, true}, c.data(), p.n);
  if (p.has_bias) Strided{kernel_type(p.dtype), 0, 1, p.n}.read(call.bias, bias.data());
  for (std::int64_t i = 0; i < std::ssize(c); ++i) c[i] = (c[i] * *call.a_scale * *call.b_scale) + bias[i % p.n];
  Strided{kernel_type(p.widens ? float32 : p.dtype), 0, 1, std::ssize(c)}.write(call.c, c.data());
}

}  // namespace autograd::detail::cpu
