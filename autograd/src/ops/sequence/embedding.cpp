#include "ops/sequence/embedding.hpp"

#include <algorithm>

#include "autograd/functional/embedding.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "device/launch.hpp"
#include "kernels/embedding.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/shape/gather_scatter.hpp"

namespace autograd {
namespace detail {
namespace {

/// (table, indices) -> the rows that they name.
struct Embedding final : Op {
  explicit Embedding(std::int64_t padding) : padding_index(padding) {}
  std::int64_t padding_index;  ///< -1 for none.

  bool operator==(const Embedding&) const = default;
  [[nodiscard]] std::string_view name() const override { return "embedding"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Shape shape = inputs[1].shape();
    shape.push_back(inputs[0].size(1));
    return {{dense(std::move(shape), inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    IndexSelect{{.source = kernels::IndexFault::embedding}}.run(inputs, outputs);
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Layout& table = context.inputs[0];
    const Tensor dy = packed(context.grad().to(compute_type(table.dtype)));
    // One warp adds all the slices of a row, so a table with few rows for its indices would leave a GPU idle.
    const std::int64_t share = context.saved[0].numel() / std::max<std::int64_t>(4 * table.shape[0], 1024);
    const std::int64_t parts = dy.is_cuda() && !is_grad_enabled() ? std::clamp<std::int64_t>(share, 1, 128) : 1;
    const Tensor tables = apply_one(EmbeddingBackward{table.shape[0], padding_index, parts}, {dy, context.saved[0]});
    return {parts > 1 ? tables.unflatten(0, {parts, table.shape[0]}).sum(0) : tables};
  }
};

}  // namespace

std::vector<Result> EmbeddingBackward::infer(TensorSpan inputs) const {
  if (inputs.size() > 2) return {Result::in_place(2)};
  return {{dense({parts * length, inputs[0].size(-1)}, inputs[0].dtype(), inputs[0].device())}};
}

void EmbeddingBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& dy = inputs[0];
  if (inputs.size() == 2) launch_zero(outputs[0]);
  launch(dy.device(),
         kernels::EmbeddingBackward{kernel_type(dy.dtype()), inputs[1].numel(), length, dy.size(-1), padding_index,
                                    data_of<std::int64_t>(inputs[1]), data_of(dy), data_of(outputs[0]), parts});
}

Tensors EmbeddingBackward::backward(const Backward& context) const {
  const Tensor& indices = context.saved[0];
  return {where((indices == padding_index).unsqueeze(-1), 0, embedding(indices, context.grad()))};
}

std::int64_t wrap_padding_index(std::string_view op, std::optional<std::int64_t> padding_idx, std::int64_t length) {
  if (!padding_idx) return -1;
  require(*padding_idx >= -length && *padding_idx < length, op, "expected a padding_idx in [{}, {}), got {}", -length,
          length, *padding_idx);
  return *padding_idx < 0 ? *padding_idx + length : *padding_idx;
}

}  // namespace detail

Tensor embedding(const Tensor& input, const Tensor& weight, EmbeddingOptions options) {
  constexpr std::string_view op = "embedding";
  detail::require(weight.dim() == 2, op, "expected a weight of shape (count, size), got {}", weight.shape());
  detail::require(input.dtype() == int64 || input.dtype() == int32, op, "expected int64 or int32 indices, got {}",
                  input.dtype());
  return detail::apply_one(detail::Embedding{detail::wrap_padding_index(op, options.padding_idx, weight.size(0))},
                           {weight.contiguous(), input.to(int64).contiguous()});
}

}  // namespace autograd
