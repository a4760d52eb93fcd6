#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// An element type, and for float whether tensor cores may round it.
enum class Precision { fp32, tf32, fp16, bf16 };

[[nodiscard]] std::string_view name_of(Precision precision);

/// One spatial dimension of a convolution.
struct Axis {
  int size, filter, pad, stride, dilation;

  [[nodiscard]] std::int64_t reach() const { return std::int64_t{dilation} * (filter - 1) + 1; }
  [[nodiscard]] int out() const { return static_cast<int>((size + 2 * pad - reach()) / stride + 1); }
};

/// A 2-D or 3-D convolution, with the fields of the CSV format. `c` and `k` count the channels of all groups.
struct Layer {
  std::string name;
  int n, c, h, w, k, r, s, pad_h, pad_w, stride_h, stride_w;
  int groups = 1, dilation_h = 1, dilation_w = 1;
  int d = 1, t = 1, pad_d = 0, stride_d = 1, dilation_d = 1;
  /// If these are empty, the command line or the suite chooses.
  std::optional<Precision> precision{};
  std::optional<bool> channels_last{};

  [[nodiscard]] bool is_3d() const { return d > 1 || t > 1 || pad_d > 0; }
  /// Outermost first.
  [[nodiscard]] std::vector<Axis> axes() const;
  /// One value of each axis.
  [[nodiscard]] std::vector<int> each(int Axis::* field) const;
  [[nodiscard]] std::vector<int> input() const;
  [[nodiscard]] std::vector<int> filter() const;
  [[nodiscard]] std::vector<int> output() const;

  [[nodiscard]] double flops() const;
  [[nodiscard]] std::string_view format_name(bool is_channels_last) const;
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
