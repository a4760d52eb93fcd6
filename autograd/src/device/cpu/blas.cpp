#include "device/cpu/blas.hpp"

#include <cblas.h>

#include <algorithm>
#include <mutex>

#include "base/check.hpp"

namespace autograd::detail::cpu {
namespace {

struct {
  std::mutex mutex;
  int users = 0;
  int threads_before = 1;
} serial_blas;

}  // namespace

template <class T>
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c, std::int64_t c_leading,
          bool accumulate) {
  const auto how = [](const Matrix<T>& matrix) { return matrix.transposed ? CblasTrans : CblasNoTrans; };
  const T beta = accumulate ? 1 : 0;
  if constexpr (std::is_same_v<T, float>) {
    cblas_sgemm(CblasRowMajor, how(a), how(b), m, n, k, 1, a.data, a.leading, b.data, b.leading, beta, c, c_leading);
  } else {
    cblas_dgemm(CblasRowMajor, how(a), how(b), m, n, k, 1, a.data, a.leading, b.data, b.leading, beta, c, c_leading);
  }
}

template void gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<float>, Matrix<float>, float*, std::int64_t, bool);
template void gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<double>, Matrix<double>, double*, std::int64_t,
                   bool);

void require_blas_sizes(std::string_view op, std::initializer_list<std::int64_t> sizes) {
  require(std::max(sizes) <= INT32_MAX, op, "on the CPU a matrix has fewer than 2^31 rows and columns, got {}",
          std::max(sizes));
}

SerialBlas::SerialBlas() {
  const std::scoped_lock lock{serial_blas.mutex};
  if (serial_blas.users++ > 0) return;
  serial_blas.threads_before = openblas_get_parallel() == OPENBLAS_THREAD ? openblas_get_num_threads() : 1;
  if (serial_blas.threads_before > 1) openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::scoped_lock lock{serial_blas.mutex};
  if (--serial_blas.users == 0 && serial_blas.threads_before > 1) openblas_set_num_threads(serial_blas.threads_before);
}

}  // namespace autograd::detail::cpu
