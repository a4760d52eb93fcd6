#include "autograd/nn/dropout.hpp"

#include "autograd/functional/dropout.hpp"
#include "base/check.hpp"

namespace autograd::nn {

Dropout::Dropout(double p) : p_(p) { detail::require_probability("Dropout", p); }
Tensor Dropout::operator()(const Tensor& input) const { return dropout(input, {p_, is_training()}); }

Dropout2d::Dropout2d(double p) : p_(p) { detail::require_probability("Dropout2d", p); }
Tensor Dropout2d::operator()(const Tensor& input) const { return dropout2d(input, {p_, is_training()}); }

}  // namespace autograd::nn
