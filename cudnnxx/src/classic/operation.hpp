#pragma once

// Turns one call of cuDNN's fixed-function API into a planned operation. A family gives the slots and the call; this
// adds the descriptors, the blending, and copies for the layouts and types that the call does not take.

#include <array>

#include <cudnnxx/operations/plan.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "generator/term.hpp"
#include "planner/problem.hpp"

namespace cudnnxx::detail::operations {

/// What a call is made with.
struct Arguments {
  cudnnHandle_t handle;
  /// That of the data, as the call gets it.
  cudnnDataType_t type;
  /// By slot, for the slots that hold data.
  std::span<const cudnnTensorDescriptor_t> tensor;
  Pointers data;
  const void* alpha;
  const void* beta;
  void* workspace;
  std::size_t workspace_size;
};

/// Enqueues zeros for an operand.
inline void zero(const Arguments& arguments, std::size_t slot, std::size_t bytes) {
  fill_zero(arguments.data[slot], bytes, HandleView{arguments.handle}.stream());
}

/// One cuDNN call that does the operation.
struct Kernel {
  std::string name = "cudnn";
  Numerics numerics;
  std::function<cudnnStatus_t(const Arguments&)> call;
  /// If it needs a workspace. The arguments have no data yet.
  std::function<cudnnStatus_t(const Arguments&, std::size_t*)> size_workspace;
};

/// The same memory as the call's descriptor shows it. Throws `NotSupported` for a layout that the call cannot take.
using View = std::function<Layout(const Layout&)>;

using generator::Term;
using Formula = std::function<Term(const std::vector<Term>& operands)>;

struct Operation {
  /// Without the blending.
  std::string description;
  /// The first holds data. So does every other of the same type on the GPU.
  std::vector<Slot> slots;
  /// Best first.
  std::vector<Kernel> kernels;
  /// Empty if the kernels bring their own descriptors.
  View view = at_least_4d;
  /// For the data that is written.
  Blending blend;
  /// If the kernels cannot apply it, it is applied to a copy.
  bool kernels_blend = true;
  /// The order of the copies that the kernels get if they refuse the data as it is; none to make no copies.
  std::optional<Order> copies = Order::channels_first;
  /// The last slot's value from the operands, before it is blended. `Policy::verify` checks against it, and kernels
  /// are generated from it if none of cuDNN's is deterministic.
  Formula formula;
  /// Puts steps of the family's own around a kernel.
  std::function<SharedExecutable(const Target&, SharedExecutable)> complete;
};

/// Plans it, with each candidate rehearsed before it is accepted.
[[nodiscard]] SharedPlan plan(HandleView handle, const Operation& operation, const Policy& policy);

/// x, y; or for the backward pass x, y, dy, dx.
[[nodiscard]] std::vector<Slot> unary_slots(Pass pass, const Layout& x, const Layout& y, Use written = Use::write);

/// `size` elements in a row, or bytes if the type is left out.
[[nodiscard]] Layout row(std::size_t size, cudnnDataType_t type = CUDNN_DATA_UINT8);

/// Whether the elements fill their memory, in whatever order.
[[nodiscard]] bool is_dense(const Layout& layout);

/// A view for calls that treat every element alike, on operands of one layout: one row if there are no gaps.
[[nodiscard]] Layout flat_if_dense(const Layout& layout);

/// A view for calls that take only packed tensors in this order.
[[nodiscard]] View only_packed(Order order);

/// The order in which an operation packs the output for this input.
[[nodiscard]] inline Order output_order(const Layout& input) {
  return input.order() == Order::strided ? Order::channels_first : input.order();
}

[[nodiscard]] inline std::string describe(Pass pass, std::string_view operation) {
  return fmt::format("{} {}", pass == Pass::forward ? "forward" : "backward", operation);
}

/// Throws `InvalidArgument` unless the value is from `least` to the most that an int holds.
void require_int(std::string_view name, std::int64_t value, std::int64_t least);

/// A new cuDNN descriptor, which the copies of a kernel share.
template <class Raw>
[[nodiscard]] std::shared_ptr<Raw> create(cudnnStatus_t (*make)(Raw**), cudnnStatus_t (*destroy)(Raw*)) {
  Raw* raw = nullptr;
  check(make(&raw), "creating a descriptor");
  return {raw, destroy};
}

/// The descriptor of a row-major tensor with exactly three dimensions, as the calls on sequences want it.
[[nodiscard]] std::shared_ptr<cudnnTensorStruct> tensor_3d(cudnnDataType_t type, const Dims<3>& dims);

/// What one of our enum values is called in messages, and by cuDNN.
template <class Native>
struct Choice {
  std::string_view name;
  Native native;
};

}  // namespace cudnnxx::detail::operations
