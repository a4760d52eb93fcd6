#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <cudnnxx/batch_norm/descriptor.hpp>
#include <cudnnxx/operand.hpp>

namespace cudnnxx {

/// The averages over batches that inference uses. The variance is the unbiased one. P is const where they are read.
template <class P>
struct RunningStatistics {
  Operand<P> mean;
  Operand<P> variance;
};

/// One batch's statistics, which training can save for the backward pass: `inv_std` is 1 / sqrt(variance + epsilon).
template <class P>
struct SavedStatistics {
  Operand<P> mean;
  Operand<P> inv_std;
};

namespace detail {

/// Throws `InvalidArgument` unless it is from 0 to 1.
void check_averaging_factor(double factor);

template <class Pair, class Member>
Memory member_of(const std::optional<Pair>& pair, Member Pair::* member) {
  return pair ? Memory((*pair).*member) : Memory{};
}

}  // namespace detail

/// The averaging factor that weighs all batches alike, when the running statistics hold `batches` of them so far.
[[nodiscard]] constexpr double cumulative_average(std::uint64_t batches) noexcept {
  return 1 / (1 + static_cast<double>(batches));
}

/// Only `add_relu` has `z`. In all three passes, an operand that is written must not overlap another.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
struct BatchNormTrainingOperands {
  In<T> x;
  OperandIf<Fusion == BatchNormFusion::add_relu, In<T>> z;
  Out<T> y;
  In<Scalar<T>> scale;
  In<Scalar<T>> bias;
  /// Updated as `running = (1 - averaging_factor) * running + averaging_factor * batch`.
  std::optional<RunningStatistics<Scalar<T>>> running;
  std::optional<SavedStatistics<Scalar<T>>> saved;
  /// From 0 to 1; PyTorch calls it momentum.
  double averaging_factor = 0.1;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 10> erased() const {
    using Running = RunningStatistics<Scalar<T>>;
    using Saved = SavedStatistics<Scalar<T>>;
    detail::check_averaging_factor(averaging_factor);
    return {x,
            z,
            y,
            scale,
            bias,
            detail::member_of(running, &Running::mean),
            detail::member_of(running, &Running::variance),
            detail::member_of(saved, &Saved::mean),
            detail::member_of(saved, &Saved::inv_std),
            detail::Memory{const_cast<double*>(&averaging_factor), 1, true}};
  }
};

/// Only `add_relu` has `z`. The running statistics are only read.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
struct BatchNormInferenceOperands {
  In<T> x;
  OperandIf<Fusion == BatchNormFusion::add_relu, In<T>> z;
  Out<T> y;
  In<Scalar<T>> scale;
  In<Scalar<T>> bias;
  RunningStatistics<const Scalar<T>> running;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 7> erased() const {
    return {x, z, y, scale, bias, running.mean, running.variance};
  }
};

/// The gradients of the training pass. With a fusion it also takes that pass's `y`, unblended, and `bias`.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
struct BatchNormBackwardOperands {
  In<T> x;
  OperandIf<Fusion != BatchNormFusion::none, In<T>> y;
  In<T> dy;
  Out<T> dx;
  OperandIf<Fusion == BatchNormFusion::add_relu, Out<T>> dz;
  In<Scalar<T>> scale;
  OperandIf<Fusion != BatchNormFusion::none, In<Scalar<T>>> bias;
  Out<Scalar<T>> dscale;
  Out<Scalar<T>> dbias;
  /// Without them, the statistics are computed again.
  std::optional<SavedStatistics<const Scalar<T>>> saved;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 11> erased() const {
    using Saved = SavedStatistics<const Scalar<T>>;
    return {x,
            y,
            dy,
            dx,
            dz,
            scale,
            bias,
            dscale,
            dbias,
            detail::member_of(saved, &Saved::mean),
            detail::member_of(saved, &Saved::inv_std)};
  }
};

}  // namespace cudnnxx
