// Any view of a dense base is a list of places in it. So index_copy and index_select relate the two, to any order of
// derivative. Only the history of their results is used.
#include "core/view_history.hpp"

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "base/check.hpp"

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

/// Where the elements of `view`, in row-major order, lie in the memory of `base`.
Tensor places_in(std::string_view op, const Tensor& base, const Tensor& view) {
  require<Error>(layout_of(base).is_dense(), op,
                 "changes in place cannot be differentiated through a view of shape {} with strides {}; clone it first",
                 base.shape(), base.strides());
  Layout places = layout_of(view);
  places.offset -= layout_of(base).offset;
  places.dtype = int64;
  return make_tensor(arange(base.numel(), {.device = base.device()}).impl()->storage, std::move(places)).flatten();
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
    const Tensor places = places_in(op, base, target);
    const Shape order = layout_of(base).order();
    const Tensor in_memory = base.permute(order);
    whole = in_memory.flatten().index_copy(0, places, value.flatten()).view(in_memory.shape()).permute(inverse(order));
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
  const Tensor flat = base.permute(layout_of(base).order()).flatten();
  adopt(tensor, flat.index_select(0, places_in(op, base, tensor)).view(tensor.shape()));
}

}  // namespace autograd::detail
