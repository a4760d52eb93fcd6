#pragma once

// Arithmetic on host tensors, in doubles. Dimensions of 1 are repeated, as they are in a graph.

#include <functional>

#include "host_tensor.hpp"

namespace testing {

using UnaryFunction = std::function<double(double)>;
using BinaryFunction = std::function<double(double, double)>;

HostTensor each(HostTensor x, const UnaryFunction& function);
HostTensor each(const HostTensor& a, const HostTensor& b, const BinaryFunction& function);

HostTensor operator+(const HostTensor& a, const HostTensor& b);
HostTensor operator-(const HostTensor& a, const HostTensor& b);
HostTensor operator*(const HostTensor& a, const HostTensor& b);
HostTensor operator*(const HostTensor& a, double factor);
HostTensor relu(const HostTensor& x);

template <class T>
HostTensor rounded(const HostTensor& x) {
  return each(x, [](double value) { return static_cast<float>(static_cast<T>(value)); });
}

/// Folds the dimensions that are 1 in `dims`.
HostTensor fold(const HostTensor& x, const Shape& dims, double start, const BinaryFunction& step);
HostTensor sum(const HostTensor& x, const Shape& dims);
HostTensor mean(const HostTensor& x, const Shape& dims);

HostTensor matmul(const HostTensor& a, const HostTensor& b);

/// A normalisation without its scale and bias, with statistics of the shape `dims`.
struct Standardized {
  Standardized(const HostTensor& x, const Shape& dims, double epsilon, bool centred = true);

  /// The gradient at x from that at `y`.
  [[nodiscard]] HostTensor backward(const HostTensor& dy) const;

  bool is_centred;
  HostTensor mean, variance, inv_std, y;
};

}  // namespace testing
