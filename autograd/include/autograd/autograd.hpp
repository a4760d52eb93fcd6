// All of autograd: tensors, gradients, layers, optimizers, compiled steps and files.
#pragma once

#include "autograd/backends.hpp"
#include "autograd/compile.hpp"
#include "autograd/creation.hpp"
#include "autograd/device.hpp"
#include "autograd/dtype.hpp"
#include "autograd/error.hpp"
#include "autograd/functional.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "autograd/nn/layers.hpp"
#include "autograd/nn/module.hpp"
#include "autograd/nn/sequential.hpp"
#include "autograd/optim/lr_scheduler.hpp"
#include "autograd/optim/sgd.hpp"
#include "autograd/state_dict.hpp"
#include "autograd/tensor.hpp"
