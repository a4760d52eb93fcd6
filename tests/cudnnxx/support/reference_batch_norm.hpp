#pragma once

// Batch norm by its definition, in doubles. `parameters` is the shape of a statistic, which gives the mode.

#include "host_tensor.hpp"

namespace testing {

struct Moments {
  HostTensor mean;
  HostTensor variance;
  HostTensor unbiased_variance;
  HostTensor inv_std;
};

Moments moments(const HostTensor& x, const Shape& parameters, double epsilon);

HostTensor normalise(const HostTensor& x, const HostTensor& mean, const HostTensor& variance, const HostTensor& scale,
                     const HostTensor& bias, double epsilon);

struct NormGradients {
  HostTensor dx;
  HostTensor dscale;
  HostTensor dbias;
};

NormGradients norm_gradients(const HostTensor& x, const HostTensor& dy, const HostTensor& scale, double epsilon);

}  // namespace testing
