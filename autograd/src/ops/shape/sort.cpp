#include "ops/shape/sort.hpp"

#include <algorithm>

#include "autograd/math.hpp"
#include "device/launch.hpp"
#include "kernels/sort.hpp"

namespace autograd {
namespace detail {
namespace {

std::int64_t rows_of(const Tensor& tensor) { return product(tensor.shape(), 0, tensor.dim() - 1); }

kernels::Argsort problem_of(const Tensor& x, bool descending) {
  return {kernel_type(x.dtype()), rows_of(x), x.size(-1), descending};
}

Tensor order_along(std::string_view op, const Tensor& input, std::int64_t dim, bool descending) {
  const std::int64_t d = wrap_dim(op, dim, input.dim());
  if (input.dim() == 0) return order_along(op, input.view({1}), 0, descending).view({});
  return apply_one(Argsort{descending}, {input.detach().transpose(d, -1).contiguous()}).transpose(d, -1);
}

}  // namespace

std::vector<Result> Argsort::infer(TensorSpan inputs) const {
  const Tensor& x = inputs[0];
  const std::int64_t items = x.device().is_cuda() ? problem_of(x, descending).scratch_items() : 0;
  return {{dense(x.shape(), int64, x.device())},
          Result::auxiliary(dense({items, sizeof(kernels::Argsort::Item)}, uint8, x.device()))};
}

void Argsort::run(TensorSpan inputs, TensorSpan outputs) const {
  kernels::Argsort call = problem_of(inputs[0], descending);
  call.input = data_of(inputs[0]);
  call.order = data_of<std::int64_t>(outputs[0]);
  call.scratch = data_of<kernels::Argsort::Item>(outputs[1]);
  launch(inputs[0].device(), call);
}

std::vector<Result> SearchSorted::infer(TensorSpan inputs) const {
  return {{dense(inputs[1].shape(), int64, inputs[1].device())}};
}

void SearchSorted::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& sorted = inputs[0];
  const Tensor& values = inputs[1];
  if (values.numel() == 0) return;
  const std::int64_t rows = rows_of(sorted);
  launch(sorted.device(),
         kernels::SearchSorted{kernel_type(sorted.dtype()), rows, sorted.size(-1), values.numel() / rows, right,
                               data_of(sorted), data_of(values), data_of<std::int64_t>(outputs[0])});
}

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
