#include "autograd/nn/linear.hpp"

#include "autograd/creation.hpp"
#include "base/check.hpp"
#include "nn/default_init.hpp"

namespace autograd::nn {

using detail::require;

Linear::Linear(std::int64_t in_features, std::int64_t out_features, LinearOptions options) {
  require(in_features > 0 && out_features > 0, "Linear", "expected positive sizes, got {} and {}", in_features,
          out_features);
  weight = detail::default_init(empty({out_features, in_features}), in_features);
  if (options.bias) bias = detail::default_init(empty({out_features}), in_features);
}

Tensor Linear::operator()(const Tensor& input) const try {
  Tensor output = linear(input, weight, bias);
  for (const auto& hook : hooks_) output = hook(input, output);
  return output;
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

}  // namespace autograd::nn
