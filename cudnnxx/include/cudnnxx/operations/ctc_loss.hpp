#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// The sizes of a batch. None has a default: 0 is refused.
struct CtcLossOptions {
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  /// With the blank, which is class 0.
  std::int64_t classes = 0;
  /// A deterministic policy allows 255 at most.
  std::int64_t max_label_length = 0;
};

/// The labels and lengths are on the GPU, where a run cannot throw. A sample with one that is out of range gets NaN for
/// its loss and gradient, as do those after it if that is its label length.
template <class T>
struct CtcLossOperands {
  /// [steps, batch, classes], row-major: logits or log-probabilities, to which a softmax is applied.
  In<T> x;
  /// Each sample's labels, straight after the previous sample's, in room for `batch * max_label_length`.
  In<std::int32_t> labels;
  /// One for each sample, from 0 to `max_label_length`.
  In<std::int32_t> label_lengths;
  /// How many of the steps each sample has.
  In<std::int32_t> input_lengths;
  /// Each sample's negative log-likelihood, or 0 if its labels do not fit its steps.
  Out<T> loss;
  /// The gradient of the losses' sum; 0 past a sample's steps.
  std::optional<Out<T>> dx;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 6> erased() const {
    return {x, labels, label_lengths, input_lengths, loss, detail::memory_of(dx)};
  }
};

/// The same labels and lengths in host memory.
struct CtcTargets {
  std::span<const std::int32_t> labels;
  std::span<const std::int32_t> label_lengths;
  std::span<const std::int32_t> input_lengths;
};

namespace detail {

struct CtcLoss {
  cudnnDataType_t type;
  CtcLossOptions options;

  void check_targets(const CtcTargets& targets) const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, const Policy& policy) const;
};

}  // namespace detail

/// The connectionist temporal classification loss of a batch. Needs no GPU.
template <class T>
class CtcLossDescriptor : public detail::Described<detail::CtcLoss> {
  static_assert(rules::CtcLoss<T>, "cudnnxx: the CTC loss takes float or double data");

 public:
  /// Throws `InvalidArgument` for a size below 1, or fewer than 2 classes.
  explicit CtcLossDescriptor(const CtcLossOptions& options, Location where = Location::current())
      : Described{{detail::DataTypeOf<T>::value, options}, where} {}

  [[nodiscard]] const CtcLossOptions& options() const noexcept { return erased().options; }

  /// Throws `InvalidArgument`, naming the sample, for a label or a length out of range.
  void check_targets(const CtcTargets& targets, Location where = Location::current()) const {
    detail::at(where, [&] { erased().check_targets(targets); });
  }
};

/// One run gives the losses and, if `dx` is given, their gradient.
template <class T>
[[nodiscard]] PlanFor<CtcLossOperands<T>> plan_loss(HandleView handle, const CtcLossDescriptor<T>& loss,
                                                    const Policy& policy = {}, Location where = Location::current()) {
  return detail::at(where, [&] { return detail::Access::erased(loss).plan(handle, policy); });
}

}  // namespace cudnnxx
