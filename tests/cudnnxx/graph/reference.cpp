#include "reference.hpp"

#include <algorithm>
#include <cmath>

namespace testing {

namespace {

/// The element of a tensor of shape `narrow` that is repeated at this element of one of shape `wide`.
std::size_t source_of(std::size_t index, const Shape& wide, const Shape& narrow) {
  std::size_t source = 0;
  std::size_t stride = 1;
  for (std::size_t axis = wide.size(); axis-- > 0; stride *= narrow[axis]) {
    source += index % wide[axis] % narrow[axis] * stride;
    index /= wide[axis];
  }
  return source;
}

Shape widest(const Shape& a, const Shape& b) {
  Shape dims = a;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = std::max(a[axis], b.at(axis));
  return dims;
}

}  // namespace

HostTensor each(HostTensor x, const UnaryFunction& function) {
  for (double& value : x.values) value = function(value);
  return x;
}

HostTensor each(const HostTensor& a, const HostTensor& b, const BinaryFunction& function) {
  HostTensor result{widest(a.dims, b.dims)};
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = function(a[source_of(i, result.dims, a.dims)], b[source_of(i, result.dims, b.dims)]);
  }
  return result;
}

HostTensor operator+(const HostTensor& a, const HostTensor& b) { return each(a, b, std::plus{}); }
HostTensor operator-(const HostTensor& a, const HostTensor& b) { return each(a, b, std::minus{}); }
HostTensor operator*(const HostTensor& a, const HostTensor& b) { return each(a, b, std::multiplies{}); }

HostTensor operator*(const HostTensor& a, double factor) {
  return each(a, [=](double value) { return value * factor; });
}

HostTensor relu(const HostTensor& x) {
  return each(x, [](double value) { return std::max(value, 0.0); });
}

HostTensor fold(const HostTensor& x, const Shape& dims, double start, const BinaryFunction& step) {
  HostTensor result{dims, start};
  for (std::size_t i = 0; i < x.size(); ++i) {
    double& total = result[source_of(i, x.dims, dims)];
    total = step(total, x[i]);
  }
  return result;
}

HostTensor sum(const HostTensor& x, const Shape& dims) { return fold(x, dims, 0, std::plus{}); }

HostTensor mean(const HostTensor& x, const Shape& dims) {
  const HostTensor total = sum(x, dims);
  return total * (static_cast<double>(total.size()) / static_cast<double>(x.size()));
}

HostTensor matmul(const HostTensor& a, const HostTensor& b) {
  const Shape a_batch(a.dims.begin(), a.dims.end() - 2), b_batch(b.dims.begin(), b.dims.end() - 2);
  const Shape batch = widest(a_batch, b_batch);
  const std::int64_t rows = a.dims[batch.size()], depth = a.dims.back(), columns = b.dims.back();
  Shape dims = batch;
  dims.insert(dims.end(), {rows, columns});
  HostTensor result{dims};
  for (std::size_t i = 0; i < result.size(); ++i) {
    const std::size_t matrix = i / (rows * columns);
    const double* row = &a.values[(source_of(matrix, batch, a_batch) * rows + i / columns % rows) * depth];
    const double* column = &b.values[source_of(matrix, batch, b_batch) * depth * columns + i % columns];
    for (std::int64_t k = 0; k < depth; ++k) result[i] += row[k] * column[k * columns];
  }
  return result;
}

Standardized::Standardized(const HostTensor& x, const Shape& dims, double epsilon, bool centred)
    : is_centred{centred},
      mean{centred ? testing::mean(x, dims) : HostTensor{dims}},
      variance{testing::mean((x - mean) * (x - mean), dims)},
      inv_std{each(variance, [=](double value) { return 1 / std::sqrt(value + epsilon); })},
      y{(x - mean) * inv_std} {}

HostTensor Standardized::backward(const HostTensor& dy) const {
  const HostTensor uncentred = dy - y * testing::mean(dy * y, mean.dims);
  return (is_centred ? uncentred - testing::mean(dy, mean.dims) : uncentred) * inv_std;
}

}  // namespace testing
