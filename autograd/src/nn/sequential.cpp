#include "autograd/nn/sequential.hpp"

#include "core/check.hpp"

namespace autograd::nn {

using detail::require;

Tensor Sequential::operator()(const Tensor& input) const {
  Tensor x = input;
  for (const Slot& slot : slots_) x = slot.call(slot.layer, x);
  return x;
}

void Sequential::members(Members& visit) {
  for (std::size_t i = 0; i < size(); ++i) visit.module(std::to_string(i), at(i));
}

void Sequential::refuse(std::size_t index) const {
  require(index < size(), "Sequential", "index {} is out of range for {} layers", index, size());
  detail::fail("Sequential", "layer {} is not of the type asked for", index);
}

}  // namespace autograd::nn
