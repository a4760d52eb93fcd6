// The CPU gives a GPU's FP8 results, by way of float32.
#include "device/cpu/float8.hpp"

#include <bit>
#include <cmath>
#include <vector>

#include "base/layout.hpp"
#include "device/cpu/blas.hpp"
#include "device/cpu/strided.hpp"

namespace autograd::detail::cpu {
namespace {

using Float8 = MatmulCall::Float8;

/// Each format is a float32 with fewer bits of mantissa, times a power of two.
std::vector<float> decoded(const void* bytes, std::int64_t count, Float8 format) {
  const auto [dropped, unit] = format == Float8::e4m3 ? std::pair{20U, 0x1p120F} : std::pair{21U, 0x1p112F};
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint8_t byte = static_cast<const std::uint8_t*>(bytes)[i];
    const float size = (byte & 0x7fU) == 0x7fU ? NAN : std::bit_cast<float>((byte & 0x7fU) << dropped) * unit;
    values[i] = byte >= 0x80 ? -size : size;
  }
  return values;
}

}  // namespace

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
