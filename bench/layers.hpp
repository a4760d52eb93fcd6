#pragma once

#include <string>
#include <vector>

namespace bench {

/// A 2-D convolution, with the fields of the CSV format.
struct Layer {
  std::string name;
  int n, c, h, w, k, r, s, pad_h, pad_w, stride_h, stride_w;

  [[nodiscard]] int out_h() const { return (h + 2 * pad_h - r) / stride_h + 1; }
  [[nodiscard]] int out_w() const { return (w + 2 * pad_w - s) / stride_w + 1; }
  [[nodiscard]] double flops() const { return 2.0 * n * k * out_h() * out_w() * c * r * s; }
  /// The name if there is one, else such as "256x64x56x56>256 1x1/1".
  [[nodiscard]] std::string label() const;

  bool operator==(const Layer&) const = default;
};

/// Each distinct convolution of the network, at batch 256.
[[nodiscard]] std::vector<Layer> resnet50();
[[nodiscard]] std::vector<Layer> alexnet();

/// Two layers of each, on which a workspace limit hurts.
[[nodiscard]] std::vector<Layer> workspace_bound();

}  // namespace bench
