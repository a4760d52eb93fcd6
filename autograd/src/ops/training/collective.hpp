#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "core/op.hpp"
#include "device/transport.hpp"

namespace autograd::detail {

/// An exchange between the ranks.
///
/// Inputs: a packed tensor; and the group's token, which holds nothing. Every collective changes that, so no pass can
/// reorder two of them or drop one.
/// Outputs: the tensor in place or, for an all-gather, all ranks' stacked; and the token in place.
struct Collective final : Op {
  Exchange exchange{};  ///< Without the array.
  int ranks = 1;
  std::shared_ptr<const Transport> transport;
  std::chrono::milliseconds timeout{};  ///< Of its group.
  /// Checks on the host that all ranks have one `intention`, and gives each of the `numbers` its least value on any.
  void (*agree_on_least)(const std::string& intention, std::span<std::int64_t> numbers,
                         std::chrono::milliseconds timeout) = nullptr;

  bool operator==(const Collective&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// Inputs: a dense gradient of the bucket's type for each part that has one.
/// Output: the bucket, with the parts end to end, and zeros wherever no gradient reaches.
struct FillBucket final : Op {
  struct Part {
    std::int64_t length = 0;
    bool has_gradient = false;

    friend bool operator==(const Part&, const Part&) = default;
  };

  std::vector<Part> parts;
  Layout bucket{};

  bool operator==(const FillBucket&) const = default;
  [[nodiscard]] std::string_view name() const override { return "fill_bucket"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {Result::auxiliary(bucket)}; }
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
