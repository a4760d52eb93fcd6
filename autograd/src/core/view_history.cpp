// Any view of a dense base is a window on its memory, taken as a vector. Two ops relate the two, and only the history
// of their results is used. Their gradients change windows in place, and so have gradients in their turn.
#include "core/view_history.hpp"

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "core/op.hpp"

namespace autograd::detail {
namespace {

bool is_current(const TensorImpl& impl) { return !impl.is_view || impl.rewrites_seen == impl.storage->rewrites; }

void adopt(const Tensor& tensor, const Tensor& source) {
  TensorImpl& impl = *tensor.impl();
  impl.requires_grad = source.requires_grad();
  impl.producer = source.impl()->producer;
  impl.output = source.impl()->output;
  impl.bypasses_base = false;
  impl.rewrites_seen = impl.storage->rewrites;
}

/// A view of a packed vector that repeats no element.
struct Window final : Op {
  explicit Window(Layout within) : layout(std::move(within)) {}
  Layout layout;

  [[nodiscard]] std::string_view name() const override { return "view"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Layout own = layout;
    own.offset += layout_of(inputs[0]).offset;
    return {Result::view(std::move(own))};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Tensor whole = zeros(context.inputs[0].shape, {layout.dtype, layout.device});
    apply_one(*this, {whole}).copy_(context.grad());
    return {whole};
  }
};

/// (vector, values) -> the vector with those values in a window. It is recorded, and never applied.
struct Overwritten final : Op {
  explicit Overwritten(Window where) : window(std::move(where)) {}
  Window window;

  [[nodiscard]] std::string_view name() const override { return "a change in place"; }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    if (window.layout.numel() == context.grad().numel()) return {{}, apply_one(window, {context.grad().contiguous()})};
    const Tensor rest = context.grad().clone();
    const Tensor part = apply_one(window, {rest});
    const Tensor values = part.clone();
    part.zero_();
    return {rest, values};
  }
};

/// Where `view` lies in the memory of `base`.
Window window_in(std::string_view op, const Tensor& base, const Tensor& view) {
  require<Error>(layout_of(base).is_dense(), op,
                 "changes in place cannot be differentiated through a view of shape {} with strides {}; clone it first",
                 base.shape(), base.strides());
  Window window{layout_of(view)};
  window.layout.offset -= layout_of(base).offset;
  return window;
}

}  // namespace

void link_view(const Tensor& view, const Tensor& input) {
  TensorImpl& impl = *view.impl();
  impl.is_view = true;
  impl.rewrites_seen = impl.storage->rewrites;
  const Tensor base = base_of(input);
  impl.base = (base.defined() ? base : input).impl();
}

Tensor base_of(const Tensor& view) {
  std::shared_ptr<TensorImpl> base = view.impl()->base.lock();
  return base != nullptr && base->storage == view.impl()->storage ? Tensor{std::move(base)} : Tensor{};
}

void take_history(std::string_view op, const Tensor& target, const Tensor& value) {
  const Tensor base = base_of(target);
  Tensor whole;
  if (base.defined()) {
    const auto change = std::make_shared<const Overwritten>(window_in(op, base, target));
    const Shape order = layout_of(base).order();
    const Tensor in_memory = base.permute(order);
    const Tensor flat = in_memory.flatten();
    whole = apply_composed(change, {flat, value}, [&] { return Tensors{flat.detach()}; });
    whole = whole.view(in_memory.shape()).permute(inverse(order));
  }
  ++storage_of(target).rewrites;
  if (base.defined()) adopt(base, whole);
  adopt(target, value);
  target.impl()->bypasses_base = base.defined();
}

void refresh_history(std::string_view op, const Tensor& tensor) {
  // While the base lasts, `grad` may be asked for its gradient, of which the view's is a part.
  const TensorImpl& impl = *tensor.impl();
  if (is_current(impl) && !(impl.bypasses_base && base_of(tensor).defined())) return;
  const Tensor base = base_of(tensor);
  require<Error>(base.defined(), op,
                 "this view shares memory with one that was changed in place, and the tensor that both were taken from "
                 "is gone, so its gradient would be wrong; keep that tensor, or clone the view");
  const EnableGradGuard enable_grad;
  Window window = window_in(op, base, tensor);
  for (std::int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.strides()[d] == 0 && tensor.size(d) > 1) window.layout.shape[d] = 1;
  }
  adopt(tensor, apply_one(window, {base.permute(layout_of(base).order()).flatten()}).expand(tensor.shape()));
}

}  // namespace autograd::detail
