#pragma once

#include "core/calls.hpp"
#include "core/layout.hpp"
#include "kernels/gelu.hpp"

namespace autograd::detail {

/// Where the product goes if its activation is a kernel of its own.
inline void* product_target(const MatmulCall& call) {
  return call.problem.activation == MatmulCall::Activation::gelu && call.problem.has_extra ? call.extra : call.c;
}

/// Gives `run` the kernel that applies the activation to the product at `product_target`, if there is one.
template <class Run>
void activate(const MatmulCall& call, const Run& run) {
  const MatmulCall::Problem& p = call.problem;
  const kernels::Rows rows{p.m, p.n, kernels::Type::float32};
  const kernels::Type type = kernel_type(p.dtype);
  if (p.activation == MatmulCall::Activation::gelu) {
    run(kernels::Gelu{rows, {product_target(call), type}, {call.c, type}});
  } else if (p.activation == MatmulCall::Activation::gelu_backward) {
    run(kernels::GeluBackward{
        rows, {call.c, type}, {call.preactivation, type}, {call.c, type}, {{{{call.extra, type}}}, call.partials}});
  }
}

}  // namespace autograd::detail
