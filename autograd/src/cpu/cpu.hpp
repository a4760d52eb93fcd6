// The CPU's form of every kernel. Pointwise, Reduce, Random, Sgd and the index kernels take every type that their CUDA
// forms take; the rest take float32 and float64.
#pragma once

#include <cstdint>

#include "core/calls.hpp"
#include "kernels/cross_entropy.hpp"
#include "kernels/index.hpp"
#include "kernels/max_pool.hpp"
#include "kernels/pointwise.hpp"
#include "kernels/random.hpp"
#include "kernels/reduce.hpp"
#include "kernels/sgd.hpp"

namespace autograd::detail::cpu {

/// The number of elements below which starting threads costs more than it saves.
constexpr std::int64_t parallel_grain = 1 << 15;

void run(const kernels::Pointwise& call);
void run(const kernels::Reduce& call);
void run(const kernels::Random& call);
void run(const kernels::IndexSelect& call);
void run(const kernels::IndexAdd& call);
void run(const kernels::MaxPool& call);
void run(const kernels::MaxPoolBackward& call);
void run(const kernels::CrossEntropy& call);
void run(const kernels::CrossEntropyBackward& call);
void run(const kernels::Sgd& call);
void run(const MatmulCall& call);
void run(const ConvolutionCall& call);
void run(const BatchNormTrainingCall& call);
void run(const BatchNormInferenceCall& call);
void run(const BatchNormBackwardCall& call);

}  // namespace autograd::detail::cpu
