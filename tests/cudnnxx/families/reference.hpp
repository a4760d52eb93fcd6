#pragma once

// Each family by its definition, in doubles. The definitions take complex numbers only so that one of them gives the
// gradient too: the imaginary part of f(x + ih) is h f'(x), exact to rounding for a tiny h.

#include <algorithm>
#include <complex>
#include <functional>

#include <cudnnxx/cudnnxx.hpp>

#include "host_tensor.hpp"

namespace testing::reference {

using Number = std::complex<double>;
using Values = std::vector<Number>;
using Tensors = std::vector<HostTensor>;

/// From row-major inputs to row-major outputs.
using Function = std::function<std::vector<Values>(const std::vector<Values>&)>;

/// The outputs, each as one row.
Tensors evaluate(const Function& function, const Tensors& inputs);

/// The gradient of each input, given that of each output.
Tensors gradients(const Function& function, const Tensors& inputs, const Tensors& output_gradients);

/// The coordinates of a row-major index.
Shape unravel(std::size_t index, const Shape& dims);
/// The row-major index of these coordinates. Those along a dimension of size 1 are ignored.
std::size_t ravel(const Shape& at, const Shape& dims);

Function activation(const cx::ActivationOptions& options);
Function softmax(const Shape& dims, const cx::SoftmaxOptions& options);
Function lrn(const Shape& dims, const cx::LrnOptions& options);
Function pooling(const Shape& input, const Shape& output, const cx::detail::Pooling& options);
/// From theta.
Function affine_grid(const cx::GridShape& shape);
/// From x and the grid.
Function grid_sampler(const Shape& input, const cx::GridShape& shape);
/// From x. A loss that would be infinite is 0.
Function ctc_loss(const cx::CtcLossOptions& options, const cx::CtcTargets& targets);
/// From x, hx, cx and the weights to y, hy and cy.
Function rnn(const cx::detail::Rnn& rnn, const cx::RnnWeightLayout& weights);

/// The results and, for the operations that have them, their indices.
std::pair<HostTensor, HostTensor> reduce(const HostTensor& x, const Shape& output, cx::ReductionOp op);

}  // namespace testing::reference
