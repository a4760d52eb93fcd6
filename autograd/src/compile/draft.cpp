#include <algorithm>

#include "compile/rewriter.hpp"

namespace autograd::detail {
namespace {

bool same_places(const Layout& a, const Layout& b) {
  if (a.dtype != b.dtype || a.offset != b.offset || a.numel() != b.numel()) return false;
  const std::optional<Shape> strides = view_strides(a, b.shape);
  return strides && b.has_strides(*strides);
}

}  // namespace

bool same_layout(const Layout& a, const Layout& b) {
  return a.dtype == b.dtype && a.offset == b.offset && a.shape == b.shape && a.has_strides(b.strides);
}

bool same_value(const Value& a, const Value& b) { return a.buffer == b.buffer && same_layout(a.layout, b.layout); }

Tensor Draft::operator[](const Value& value) {
  Tensor& bytes = stand_ins_[value.buffer];
  if (!bytes.defined()) {
    bytes = recorder_.declare(dense({rewriter_.buffer(value).bytes}, uint8, rewriter_.device()));
    buffers_[recorder_.value_of(bytes).buffer] = value.buffer;
  }
  return make_tensor(bytes.impl()->storage, value.layout);
}

Tensors Draft::operator[](const std::vector<Value>& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back((*this)[value]);
  return tensors;
}

void Draft::define(const Value& old, const Tensor& result) {
  const Value made = recorder_.value_of(result);
  const Trace::Buffer buffer = recorder_.buffer(made.buffer);
  const bool is_new = buffer.storage == nullptr && !buffers_.contains(made.buffer);
  if (is_new && buffer.bytes == rewriter_.buffer(old).bytes && same_places(made.layout, old.layout)) {
    buffers_[made.buffer] = old.buffer;
  } else {
    (*this)[old].copy_(result.reshape(old.layout.shape));
  }
}

Value Draft::keep(const Tensor& tensor) { return outside(recorder_.value_of(tensor)); }

Value Draft::outside(Value inside) {
  const auto [entry, is_new] = buffers_.try_emplace(inside.buffer);
  if (is_new) entry->second = rewriter_.add_buffer(recorder_.buffer(inside.buffer));
  inside.buffer = entry->second;
  return inside;
}

std::vector<Step> Draft::finish() {
  std::vector<Step> steps = recorder_.steps();
  for (Step& step : steps) {
    for (Value& value : step.inputs) value = outside(value);
    for (Value& value : step.outputs) value = outside(value);
  }
  return steps;
}

}  // namespace autograd::detail
