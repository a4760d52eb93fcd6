// What the blocks about autograd may use without declaring it.
#pragma once

#include <autograd/autograd.hpp>

#include "context.hpp"

namespace ag = autograd;
namespace nn = autograd::nn;
namespace optim = autograd::optim;
namespace data = autograd::data;

namespace autograd_context {
extern ag::Device device;
extern nn::Sequential model;
extern ag::Tensor x, w, y, images, labels;
}  // namespace autograd_context

using namespace autograd_context;
