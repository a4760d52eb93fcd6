#include <algorithm>
#include <vector>

#include "base/layout.hpp"
#include "device/calls.hpp"
#include "device/cpu.hpp"
#include "device/cpu/blas.hpp"
#include "device/cpu/float8.hpp"
#include "device/cpu/strided.hpp"
#include "device/cpu/vector_product.hpp"

namespace autograd::detail::cpu {
namespace {

/// One operand's matrices as BLAS reads them: where they lie, or for a half type from a widened copy.
template <class T>
class Factor {
 public:
  Factor(const void* data, DType dtype, const MatmulCall::Matrix& matrix, std::int64_t rows, std::int64_t columns)
      : data_(data),
        matrix_(matrix),
        stored_{kernel_type(dtype), 0, matrix.column_major ? columns : rows, matrix.column_major ? rows : columns,
                matrix.leading},
        widened_(is_half(dtype) ? rows * columns : 0) {}

  Matrix<T> at(std::int64_t index) {
    stored_.offset = index * matrix_.batch_stride;
    if (widened_.empty()) return {static_cast<const T*>(data_) + stored_.offset, matrix_.leading, matrix_.column_major};
    stored_.read(data_, widened_.data());
    return {widened_.data(), stored_.columns, matrix_.column_major};
  }

 private:
  const void* data_;
  MatmulCall::Matrix matrix_;
  Strided stored_;
  std::vector<T> widened_;
};

template <class T>
void multiply(const MatmulCall& call) {
  const MatmulCall::Problem& p = call.problem;
  Factor<T> a{call.a, p.dtype, p.a, p.m, p.k};
  Factor<T> b{call.b, p.dtype, p.b, p.k, p.n};
  std::vector<T> unrounded((is_half(p.dtype) && !p.widens) || p.c.leading > p.n ? p.m * p.n : 0);
  for (std::int64_t i = 0; i < p.batch; ++i) {
    const Strided result{kernel_type(p.widens ? float32 : p.dtype), i * p.c.batch_stride, p.m, p.n, p.c.leading};
    T* const c = unrounded.empty() ? static_cast<T*>(call.c) + result.offset : unrounded.data();
    if (p.has_bias) Strided{result.type, 0, p.m, p.n, 0}.read(call.bias, c);
    gemm<T>(p.m, p.n, p.k, a.at(i), b.at(i), c, p.n, p.has_bias);
    if (!unrounded.empty()) result.write(call.c, c);
  }
}

void multiply_vector(const MatmulCall& call) {
  const MatmulCall::Problem& p = call.problem;
  std::vector<float> x(p.k);
  std::vector<float> sums(p.n);
  const kernels::Type type = kernel_type(p.dtype);
  Strided{type, 0, p.k, 1, p.a.column_major ? p.a.leading : 1}.read(call.a, x.data());
  if (p.has_bias) Strided{type, 0, 1, p.n}.read(call.bias, sums.data());
  add_vector_product(call, x.data(), sums.data());
  Strided{p.widens ? kernels::Type::float32 : type, 0, 1, p.n}.write(call.c, sums.data());
}

}  // namespace

template <>
void run(const MatmulCall& call) {
  const MatmulCall::Problem& p = call.problem;
  if (p.format) return multiply_float8(call);
  if (p.batch == 1 && p.m == 1 && p.dtype != float64) return multiply_vector(call);
  require_blas_sizes("matmul", {p.m, p.n, p.k, p.a.leading, p.b.leading});
  p.dtype == float64 ? multiply<double>(call) : multiply<float>(call);
}

}  // namespace autograd::detail::cpu
