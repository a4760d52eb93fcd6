#include "reference_batch_norm.hpp"

#include <cmath>

namespace testing {

namespace {

/// Which statistic element `i` of `x` belongs to.
std::size_t group_of(std::size_t i, const HostTensor& x, std::size_t groups) {
  const std::size_t sample = x.size() / x.dims[0];
  return i % sample / (sample / groups);
}

}  // namespace

Moments moments(const HostTensor& x, const Shape& parameters, double epsilon) {
  const HostTensor zeros{parameters};
  Moments m{zeros, zeros, zeros, zeros};
  const double count = static_cast<double>(x.size()) / static_cast<double>(zeros.size());
  for (std::size_t i = 0; i < x.size(); ++i) m.mean[group_of(i, x, zeros.size())] += x[i];
  for (double& sum : m.mean.values) sum /= count;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t g = group_of(i, x, zeros.size());
    m.variance[g] += (x[i] - m.mean[g]) * (x[i] - m.mean[g]) / count;
  }
  for (std::size_t g = 0; g < zeros.size(); ++g) {
    m.unbiased_variance[g] = m.variance[g] * count / (count - 1);
    m.inv_std[g] = 1 / std::sqrt(m.variance[g] + epsilon);
  }
  return m;
}

HostTensor normalise(const HostTensor& x, const HostTensor& mean, const HostTensor& variance, const HostTensor& scale,
                     const HostTensor& bias, double epsilon) {
  HostTensor y{x.dims};
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t g = group_of(i, x, mean.size());
    y[i] = (x[i] - mean[g]) / std::sqrt(variance[g] + epsilon) * scale[g] + bias[g];
  }
  return y;
}

NormGradients norm_gradients(const HostTensor& x, const HostTensor& dy, const HostTensor& scale, double epsilon) {
  const Moments m = moments(x, scale.dims, epsilon);
  const HostTensor standard =
      normalise(x, m.mean, m.variance, HostTensor{scale.dims, 1}, HostTensor{scale.dims}, epsilon);
  const double count = static_cast<double>(x.size()) / static_cast<double>(scale.size());
  NormGradients d{HostTensor{x.dims}, HostTensor{scale.dims}, HostTensor{scale.dims}};
  for (std::size_t i = 0; i < x.size(); ++i) {
    d.dscale[group_of(i, x, scale.size())] += dy[i] * standard[i];
    d.dbias[group_of(i, x, scale.size())] += dy[i];
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t g = group_of(i, x, scale.size());
    d.dx[i] = scale[g] * m.inv_std[g] * (dy[i] - d.dbias[g] / count - standard[i] * d.dscale[g] / count);
  }
  return d;
}

}  // namespace testing
