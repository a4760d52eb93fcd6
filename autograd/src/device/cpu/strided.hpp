// Moves matrices between any real type and the packed float or double that BLAS computes in.
#pragma once

#include <cstdint>

#include "kernels/number.hpp"

namespace autograd::detail::cpu {

/// `rows` runs of `columns` neighbours, `leading` elements apart, from element `offset` of an array on.
struct Strided {
  kernels::Type type{};
  std::int64_t offset = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;

  template <class T>
  void read(const void* array, T* packed) const {
    kernels::dispatch_real(type, [&]<class Stored>(Stored) {
      for (std::int64_t i = 0; i < rows; ++i) {
        const Stored* const row = static_cast<const Stored*>(array) + offset + (i * leading);
        for (std::int64_t j = 0; j < columns; ++j) packed[(i * columns) + j] = kernels::convert<T>(row[j]);
      }
    });
  }

  template <class T>
  void write(void* array, const T* packed) const {
    kernels::dispatch_real(type, [&]<class Stored>(Stored) {
      for (std::int64_t i = 0; i < rows; ++i) {
        Stored* const row = static_cast<Stored*>(array) + offset + (i * leading);
        for (std::int64_t j = 0; j < columns; ++j) row[j] = kernels::convert<Stored>(packed[(i * columns) + j]);
      }
    });
  }
};

}  // namespace autograd::detail::cpu
