#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cudnnxx/detail/layout.hpp>
#include <cudnnxx/handle.hpp>
#include <cudnnxx/operand.hpp>
#include <cudnnxx/policy.hpp>

namespace cudnnxx {

namespace detail {
struct PlanState;
using SharedPlan = std::shared_ptr<const PlanState>;
}  // namespace detail

/// `count` runs of one engine, each over `size` samples of the batch.
struct Slice {
  std::int64_t size = 0;
  std::int64_t count = 0;
  std::string engine;
};

/// What every plan reports. A plan is immutable, and its copies share it. Any thread may run it, through any handle
/// of the device that it was made for.
///
/// Running checks the operands, throws `InvalidArgument` before it touches the GPU, and then only enqueues work on
/// the handle's stream: it does not allocate device memory, synchronise or search, so a CUDA graph can capture it.
/// Keep the plan for as long as its work may be running or such a graph replayed: it may own the kernels.
class Plan {
 public:
  Plan(detail::SharedPlan state) noexcept : state_{std::move(state)} {}
  // There is no move, which would leave a plan without a state.
  Plan(const Plan&) = default;

  /// The bytes of scratch memory that a run needs.
  [[nodiscard]] std::size_t workspace_size() const noexcept;
  /// What was chosen, such as "eng62:k2=3,k14=1". `Policy::exclude` takes these names, or those of `slices()`.
  [[nodiscard]] const std::string& engine() const noexcept;
  /// What the engine does that bears on its results.
  [[nodiscard]] Numerics numerics() const noexcept;
  /// How many kernels or calls of cuDNN a graph has been split into: 1 if it is fused, and for any other operation.
  [[nodiscard]] std::size_t steps() const noexcept;
  /// How long a run took, if a timed search chose the plan.
  [[nodiscard]] std::optional<double> milliseconds() const noexcept;
  /// How the batch is divided. Empty if it is not.
  [[nodiscard]] std::span<const Slice> slices() const& noexcept;
  [[nodiscard]] std::vector<Slice> slices() const&&;
  /// The GPU that it was made for.
  [[nodiscard]] Device device() const noexcept;

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const;

 protected:
  // Through a `Plan&`, a plan could be given the state of one that takes other operands.
  Plan& operator=(const Plan&) = default;

  /// `operands` come in the order in which the operation declared them.
  void run(HandleView handle, std::span<const detail::Memory> operands, DeviceSpan<std::byte> workspace) const;

 private:
  detail::SharedPlan state_;
};

/// A plan that runs on this set of named operands, such as `PlanFor<UnaryOperands<float>>`. Unless the operands or
/// their descriptor say otherwise, one that is written must not overlap another.
template <class NamedOperands>
class PlanFor : public Plan {
 public:
  using Plan::Plan;
  using Operands = NamedOperands;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& operands, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    detail::at(where, [&] { run(handle, detail::Access::memory(operands), workspace); });
  }
};

namespace detail {

/// The plan that `make` gives, or nothing in place of `NotSupported`.
template <class Make>
auto unless_unsupported(const Make& make) -> std::optional<decltype(make())> {
  try {
    return make();
  } catch (const NotSupported&) {
    return std::nullopt;
  }
}

}  // namespace detail

}  // namespace cudnnxx
