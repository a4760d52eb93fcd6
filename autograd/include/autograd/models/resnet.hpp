#pragma once

#include <array>
#include <cstdint>

#include "autograd/nn/batch_norm.hpp"
#include "autograd/nn/convolution.hpp"
#include "autograd/nn/linear.hpp"
#include "autograd/nn/sequential.hpp"

namespace autograd::models {

/// The options of ResNet, and of `resnet18` and its like.
struct ResNetOptions {
  std::int64_t num_classes = 1000;
  bool zero_init_residual = false;    ///< Start each block as the identity, with its last batch norm's weight at 0.
  std::int64_t groups = 1;            ///< Of a bottleneck's 3x3 convolution; 32 for ResNeXt.
  std::int64_t width_per_group = 64;  ///< 4 for ResNeXt-50, and 128 for Wide ResNet.
};

/// torchvision's ResNet, with its keys and initialisation, so its weights load as they are.
class ResNet : public nn::Module {
 public:
  /// `basic` has two 3x3 convolutions; `bottleneck` has one, between two 1x1 ones.
  enum class Block : std::uint8_t { basic, bottleneck };

  /// `layers` is the number of blocks in each stage.
  ResNet(Block block, const std::array<std::int64_t, 4>& layers, const ResNetOptions& options = {});

  /// Logits (N, num_classes) for images (N, 3, H, W) of any size.
  Tensor operator()(const Tensor& images) const;

  nn::Conv2d conv1{3, 64, 7, {.stride = 2, .padding = 3, .bias = false}};
  nn::BatchNorm2d bn1{64};
  nn::Sequential layer1;
  nn::Sequential layer2;
  nn::Sequential layer3;
  nn::Sequential layer4;
  nn::Linear fc;

 protected:
  void members(nn::Members& visit) override;
};

/// @name The standard depths
/// @{
[[nodiscard]] ResNet resnet18(const ResNetOptions& options = {});
[[nodiscard]] ResNet resnet34(const ResNetOptions& options = {});
[[nodiscard]] ResNet resnet50(const ResNetOptions& options = {});
[[nodiscard]] ResNet resnet101(const ResNetOptions& options = {});
[[nodiscard]] ResNet resnet152(const ResNetOptions& options = {});
/// @}

}  // namespace autograd::models
