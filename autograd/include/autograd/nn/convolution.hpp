#pragma once

#include <cstdint>

#include "autograd/functional/convolution.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

struct Conv2dOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// `conv2d` with its own weight (out_channels, in_channels / groups, height, width) and bias.
class Conv2d : public Module {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2 kernel_size, const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;
  Tensor bias;

 protected:
  void members(Members& visit) override;

 private:
  Conv2dOptions options_;
};

}  // namespace autograd::nn
