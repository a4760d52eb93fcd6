#include "autograd/nn/sequential.hpp"

#include "base/check.hpp"
#include "nn/registry.hpp"

namespace autograd::nn {

Tensor Sequential::operator()(const Tensor& input) const {
  Tensor x = input;
  for (const AnyLayer& layer : layers_) {
    try {
      x = layer(x);
    } catch (const InvalidArgument& error) {
      detail::link(*this, layer.module());
      layer.module().rethrow_named(error);
    }
  }
  return x;
}

void Sequential::members(Members& visit) {
  for (std::size_t i = 0; i < size(); ++i) visit.module(std::to_string(i), layers_[i].module());
}

std::size_t Sequential::checked(std::size_t index) const {
  detail::require(index < size(), "Sequential", "index {} is out of range for {} layers", index, size());
  return index;
}

void Sequential::refuse_type(std::size_t index) {
  detail::fail("Sequential", "layer {} is not of the type asked for", index);
}

}  // namespace autograd::nn
