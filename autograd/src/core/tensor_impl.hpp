#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "autograd/tensor.hpp"
#include "base/layout.hpp"
#include "device/storage.hpp"

namespace autograd::detail {

using Tensors = std::vector<Tensor>;
using TensorSpan = std::span<const Tensor>;

struct Node;

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Layout layout;
  const std::uint64_t serial = next_serial();

  bool requires_grad = false;
  bool is_frozen = false;            ///< Whether `requires_grad` is false because a user said so.
  bool is_listed = false;            ///< Whether a module has been asked for it, or an optimizer has it.
  std::shared_ptr<Node> producer{};  ///< Null for a leaf.
  std::size_t output = 0;            ///< Which of the producer's outputs this is.
  Tensor grad{};

  bool is_view = false;
  std::weak_ptr<TensorImpl> base{};  ///< Weak, so that a view keeps no more than the memory alive.
  bool bypasses_base = false;        ///< Whether its history is a change in place, which its base has too.
  std::uint64_t rewrites_seen = 0;   ///< The storage's `rewrites` when this view's history was made.
};

/// A leaf over `storage`.
Tensor make_tensor(std::shared_ptr<Storage> storage, Layout layout);

/// A new leaf with memory of its own, even while recording. `layout` is dense.
Tensor allocate(Layout layout);

/// A new tensor as its option `requires_grad` asks, where false does not count as freezing it.
inline Tensor as_leaf(const Tensor& tensor, bool requires_grad) {
  return requires_grad ? tensor.requires_grad_() : tensor;
}

inline const Layout& layout_of(const Tensor& tensor) { return tensor.impl()->layout; }
inline Storage& storage_of(const Tensor& tensor) { return *tensor.impl()->storage; }

/// The address of the first element.
template <class T = void>
T* data_of(const Tensor& tensor) {
  const Layout& layout = layout_of(tensor);
  void* const first = static_cast<char*>(storage_of(tensor).data()) + (layout.offset * element_size(layout.dtype));
  return static_cast<T*>(first);
}

}  // namespace autograd::detail
