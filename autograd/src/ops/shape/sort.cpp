#include <algorithm>

#include "autograd/math.hpp"
#include "core/op.hpp"
#include "device/launch.hpp"
#include "kernels/sort.hpp"

namespace autograd {
namespace detail {
namespace {

std::int64_t rows_of(const Tensor& tensor) { return product(tensor.shape(), 0, tensor.dim() - 1); }

kernels::Argsort problem_of(const Tensor& x, bool descending) {
  return {kernel_type(x.dtype()), rows_of(x), x.size(-1), descending};
}

/// The int64 stable sorting order along the last dimension of a packed tensor, and then the kernel's scratch memory.
struct Argsort final : Op {
  explicit Argsort(bool largest_first) : descending(largest_first) {}
  bool descending;

  bool operator==(const Argsort&) const = default;
  [[nodiscard]] std::string_view name() const override { return "sort"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Tensor& x = inputs[0];
    const std::int64_t items = x.device().is_cuda() ? problem_of(x, descending).scratch_items() : 0;
    return {{dense(x.shape(), int64, x.device())},
            Result::auxiliary(dense({items, sizeof(kernels::Argsort::Item)}, uint8, x.device()))};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    kernels::Argsort call = problem_of(inputs[0], descending);
    call.input = data_of(inputs[0]);
    call.order = data_of<std::int64_t>(outputs[0]);
    call.scratch = data_of<kernels::Argsort::Item>(outputs[1]);
    launch(inputs[0].device(), call);
  }
};

/// From packed sorted rows and packed values of the same type, the int64 place of each value.
struct SearchSorted final : Op {
  explicit SearchSorted(bool after_equals) : right(after_equals) {}
  bool right;

  bool operator==(const SearchSorted&) const = default;
  [[nodiscard]] std::string_view name() const override { return "searchsorted"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense(inputs[1].shape(), int64, inputs[1].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Tensor& sorted = inputs[0];
    const Tensor& values = inputs[1];
    if (values.numel() == 0) return;
    const std::int64_t rows = rows_of(sorted);
    launch(sorted.device(),
           kernels::SearchSorted{kernel_type(sorted.dtype()), rows, sorted.size(-1), values.numel() / rows, right,
                                 data_of(sorted), data_of(values), data_of<std::int64_t>(outputs[0])});
  }
};

Tensor order_along(std::string_view op, const Tensor& input, std::int64_t dim, bool descending) {
  const std::int64_t d = wrap_dim(op, dim, input.dim());
  if (input.dim() == 0) return order_along(op, input.view({1}), 0, descending).view({});
  return apply_one(Argsort{descending}, {input.detach().transpose(d, -1).contiguous()}).transpose(d, -1);
}

}  // namespace
}  // namespace detail

using detail::require;

Tensor Tensor::argsort(SortOptions options) const {
  return detail::order_along("argsort", *this, options.dim, options.descending).contiguous();
}

ValuesIndices Tensor::sort(SortOptions options) const {
  const Tensor order = detail::order_along("sort", *this, options.dim, options.descending).contiguous();
  return {gather(options.dim, order), order};
}

ValuesIndices Tensor::topk(std::int64_t k, TopkOptions options) const {
  require(dim() > 0, "topk", "expected at least 1 dimension, got a 0-D tensor");
  const std::int64_t d = detail::wrap_dim("topk", options.dim, dim());
  require(k >= 0 && k <= size(d), "topk", "expected k in [0, {}] for dimension {} of shape {}, got {}", size(d), d,
          shape(), k);
  const Tensor best = detail::order_along("topk", *this, d, options.largest).narrow(d, 0, k).contiguous();
  return {gather(d, best), best};
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchsortedOptions options) {
  const Shape& rows = sorted.shape();
  require(rows.size() == 1 || (!rows.empty() && sorted.dim() == values.dim() &&
                               std::equal(rows.begin(), rows.end() - 1, values.shape().begin())),
          "searchsorted", "expected 1-D boundaries, or shapes that differ only in the last dimension, got {} and {}",
          rows, values.shape());
  const DType dtype = promote_types(sorted.dtype(), values.dtype());
  return detail::apply_one(detail::SearchSorted{options.right},
                           {sorted.detach().to(dtype).contiguous(), values.detach().to(dtype).contiguous()});
}

}  // namespace autograd
