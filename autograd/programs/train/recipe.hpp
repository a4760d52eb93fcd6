// The network, and how it is trained and tested.
#pragma once

#include <autograd/nn/sequential.hpp>
#include <cstdint>

#include "dataset.hpp"
#include "progress.hpp"

namespace train {

/// Five 3x3 convolutions with batch norm and ReLU, global average pooling and a linear classifier.
autograd::nn::Sequential small_cnn(std::int64_t classes);

/// Trains `model` on the device that holds `data`. `seed` orders the examples.
void fit(autograd::nn::Sequential& model, const Split& data, int epochs, std::uint64_t seed, Progress& progress);

/// The share of `data` that `model` classifies correctly, in eval mode and float32.
double accuracy(autograd::nn::Sequential& model, const Split& data);

}  // namespace train
