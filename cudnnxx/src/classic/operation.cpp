#include "classic/operation.hpp"

#include <algorithm>
#include <limits>

#include "classic/arguments.hpp"
#include "classic/elementwise.hpp"
#include "generator/check.hpp"
#include "generator/steps.hpp"
#include "planner/planner.hpp"
#include "planner/rehearsal.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::operations {

namespace {

bool holds_data(const Operation& operation, const Slot& slot) {
  return slot.use != Use::host_scalar && slot.layout.type() == operation.slots.front().layout.type();
}

class Call final : public Executable {
 public:
  /// `layouts` has one for each slot: that in which the kernel gets it.
  Call(cudnnHandle_t handle, const Operation& operation, Kernel kernel, const std::vector<Layout>& layouts,
       Blending blend)
      : kernel_{std::move(kernel)}, type_{layouts.front().type()}, factors_{type_, blend}, tensors_(layouts.size()) {
    for (std::size_t i = 0; i < layouts.size() && operation.view; ++i) {
      if (holds_data(operation, operation.slots[i])) tensors_[i] = owners_.emplace_back(operation.view(layouts[i]));
    }
    if (kernel_.size_workspace) {
      check(kernel_.size_workspace(arguments(handle, {}, nullptr), &workspace_size_), "sizing the workspace");
    }
  }

  void run(cudnnHandle_t handle, Pointers operands, void* workspace) const override {
    check(kernel_.call(arguments(handle, operands, workspace)), "calling cuDNN");
  }

  [[nodiscard]] std::size_t workspace_size() const override { return workspace_size_; }

 private:
  Arguments arguments(cudnnHandle_t handle, Pointers operands, void* workspace) const {
    return {handle, type_, tensors_, operands, factors_.alpha(), factors_.beta(), workspace, workspace_size_};
  }

  Kernel kernel_;
  cudnnDataType_t type_;
  Factors factors_;
  std::vector<ClassicTensor> owners_;
  std::vector<cudnnTensorDescriptor_t> tensors_;
  std::size_t workspace_size_ = 0;
};

/// How the data reaches a kernel: as it is, as packed copies, or as packed copies in float.
enum class Route { direct, packed, widened };

/// The kernel by this route, unless the route is unsafe or would change nothing.
std::optional<Candidate> routed(const Target& target, const Operation& operation, const Kernel& kernel, Route route) {
  const cudnnDataType_t type = operation.slots.front().layout.type();
  const bool narrow = size_of(type) < sizeof(float);
  const bool kernel_blends = operation.kernels_blend && route == Route::direct;
  const bool copy_blends = !kernel_blends && operation.blend != Blending{};
  if (route != Route::direct && !operation.copies) return std::nullopt;
  if (route == Route::widened && !narrow) return std::nullopt;
  // A narrow result would be rounded, and in int8 clamped, before the blend.
  if (route != Route::widened && narrow && copy_blends) return std::nullopt;

  bool repacks = false;
  std::vector<Layout> layouts;
  std::vector<Staging> stagings;
  for (const Slot& slot : operation.slots) {
    const Layout& given = slot.layout;
    Layout& taken = layouts.emplace_back(given);
    if (!holds_data(operation, slot)) continue;
    const bool aligned = given.alignment() == Alignment{};
    // Some calls use wide loads without looking at the address.
    if (route == Route::direct && !aligned && operation.copies) return std::nullopt;
    if (route != Route::direct) {
      repacks |= !given.is_packed_as(*operation.copies) || !aligned;
      taken = packed(route == Route::widened ? CUDNN_DATA_FLOAT : type, *operation.copies, dims_of(given));
    }
    const Use use = slot.use == Use::read ? Use::read : Use::write;
    if (route != Route::direct || (use == Use::write && copy_blends)) {
      stagings.push_back({layouts.size() - 1, given, taken, use, operation.blend});
    }
  }
  if (route == Route::packed && !repacks) return std::nullopt;

  constexpr std::array names{"direct", "packed", "widened"};
  const Candidate call{.name = fmt::format("{}:{}", kernel.name, entry(names, route)),
                       .numerics = kernel.numerics,
                       .build = [=, &operation, &kernel] {
                         return std::make_shared<Call>(target.handle, operation, kernel, layouts,
                                                       kernel_blends ? operation.blend : Blending{});
                       }};
  const Candidate whole = rehearsed(staged(call, layouts.size(), std::move(stagings)), target, operation.slots);
  return operation.complete ? wrapped(whole, std::bind_front(operation.complete, target)) : whole;
}

generator::Output output_of(const Operation& operation) {
  std::vector<Term> operands;
  operands.reserve(operation.slots.size());
  for (const Slot& slot : operation.slots) operands.push_back(generator::operand(operands.size(), slot));
  return blended(operation.formula(operands), operands.back(), operation.blend);
}

}  // namespace

SharedPlan plan(HandleView handle, const Operation& operation, const Policy& policy) {
  const auto candidates = [&](const Target& target, Search) {
    std::vector<Candidate> all;
    for (const Route route : {Route::direct, Route::packed, Route::widened}) {
      for (const Kernel& kernel : operation.kernels) {
        if (auto candidate = routed(target, operation, kernel, route)) all.push_back(std::move(*candidate));
      }
    }
    if (operation.formula && std::ranges::all_of(all, [](const auto& c) { return c.numerics.nondeterministic; })) {
      const auto build = [&operation, target] {
        return generator::kernels_for({output_of(operation)}, operation.slots, target);
      };
      all.push_back({.name = "steps", .build = build, .last_resort = true, .is_own = true});
    }
    return all;
  };
  Problem problem{operation.description + blend_suffix(operation.blend), operation.slots, candidates};
  if (operation.formula) {
    problem.make_check = [&](const Target& target) {
      return generator::checker(target, operation.slots, {output_of(operation)}, true);
    };
  }
  return make_plan(handle, problem, policy);
}

std::vector<Slot> unary_slots(Pass pass, const Layout& x, const Layout& y, Use written) {
  if (pass == Pass::forward) return {{"x", x}, {"y", y, written}};
  return {{"x", x}, {"y", y}, {"dy", y}, {"dx", x, written}};
}

Layout row(std::size_t size, cudnnDataType_t type) {
  return packed(type, Order::channels_first, {static_cast<std::int64_t>(size)});
}

bool is_dense(const Layout& layout) { return layout.size() == layout.count() && !layout.may_overlap_itself(); }

Layout flat_if_dense(const Layout& layout) {
  if (!is_dense(layout)) return at_least_4d(layout);
  return packed(layout.type(), Order::channels_first, {1, 1, 1, static_cast<std::int64_t>(layout.count())});
}

View only_packed(Order order) {
  return [order](const Layout& layout) {
    if (!layout.is_packed_as(order)) throw NotSupported{"needs another layout"};
    return at_least_4d(settled(layout, order));
  };
}

void require_int(std::string_view name, std::int64_t value, std::int64_t least) {
  constexpr int most = std::numeric_limits<int>::max();
  require(value >= least && value <= most, "{} must be from {} to {}, but it is {}", name, least, most, value);
}

std::shared_ptr<cudnnTensorStruct> tensor_3d(cudnnDataType_t type, const Dims<3>& dims) {
  const Layout layout{type, Order::channels_first, dims, Alignment{}};
  if (layout.size() > std::numeric_limits<int>::max()) throw_no_native(layout.to_string());
  const std::vector<int> sizes(dims.begin(), dims.end());
  const std::vector<int> strides(layout.strides().begin(), layout.strides().end());
  auto tensor = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensorNdDescriptor(tensor.get(), type, 3, sizes.data(), strides.data()), "describing a tensor");
  return tensor;
}

}  // namespace cudnnxx::detail::operations
