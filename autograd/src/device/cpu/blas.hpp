#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace autograd::detail::cpu {

/// A row-major matrix, to be read as it is or transposed.
template <class T>
struct Matrix {
  const T* data;
  std::int64_t leading;
  bool transposed = false;
};

/// c (m, n) = a (m, k) b (k, n), or c += that. `T` is float or double.
template <class T>
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c, std::int64_t c_leading,
          bool accumulate = false);

/// Throws if a size or a leading dimension is beyond the 32 bits that OpenBLAS takes.
void require_blas_sizes(std::string_view op, std::initializer_list<std::int64_t> sizes);

/// Keeps OpenBLAS from starting threads of its own inside ours. Only its pthreads build needs telling. The setting
/// is the whole process's, so the last of these to end restores it.
class SerialBlas {
 public:
  SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas();
};

}  // namespace autograd::detail::cpu
