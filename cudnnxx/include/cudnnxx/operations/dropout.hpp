#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// How many bytes the state of dropout's random generator takes on the handle's GPU.
[[nodiscard]] std::size_t dropout_state_size(HandleView handle, Location where = Location::current());

/// Starts the generator from `seed`, on the handle's stream. Throws `InvalidArgument` if `state` is too short.
void seed_dropout_state(HandleView handle, DeviceSpan<std::byte> state, std::uint64_t seed,
                        Location where = Location::current());

/// A seeded state on the handle's stream. It serves any number of dropout and RNN plans that run on that stream.
[[nodiscard]] DeviceBuffer<std::byte> make_dropout_state(HandleView handle, std::uint64_t seed,
                                                         Location where = Location::current());

/// How much is dropped.
struct DropoutOptions {
  /// That an element becomes 0: at least 0, and below 1. The others are divided by `1 - probability`.
  double probability = 0.5;
};

/// The forward pass of dropout. `y` may be `x`.
template <class T>
struct DropoutOperands {
  In<T> x;
  Out<T> y;
  /// Which elements were kept, in cuDNN's own encoding: `mask_size()` bytes.
  Out<std::byte> mask;
  /// A seeded state. Each run advances it, a replayed one too.
  Out<std::byte> state;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 4> erased() const { return {x, y, mask, state}; }
};

/// The backward pass of dropout. `dx` may be `dy`.
template <class T>
struct DropoutBackwardOperands {
  In<T> dy;
  Out<T> dx;
  /// As the forward pass of the same descriptor wrote it.
  In<std::byte> mask;
  /// cuDNN asks for it here too, but does not advance it.
  In<std::byte> state;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 4> erased() const { return {dy, dx, mask, state}; }
};

namespace detail {

struct Dropout {
  Layout data;
  DropoutOptions options;

  [[nodiscard]] std::size_t mask_size() const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// Dropout as in training; inference needs no operation. Needs no GPU.
template <class T, class F>
class DropoutDescriptor : public detail::Described<detail::Dropout> {
  static_assert(rules::Dropout<T, F>, "cudnnxx: dropout takes half, bfloat16, float or double data");

 public:
  using ElementType = T;
  using ForwardOperands = DropoutOperands<T>;
  using BackwardOperands = DropoutBackwardOperands<T>;

  /// `data` describes x, y and their gradients. Throws `InvalidArgument` for a probability out of its range.
  explicit DropoutDescriptor(const TensorDescriptor<T, F>& data, const DropoutOptions& options = {},
                             Location where = Location::current())
      : Described{{detail::layout_of(data), options}, where} {}

  [[nodiscard]] const DropoutOptions& options() const noexcept { return erased().options; }

  /// How many bytes the mask takes.
  [[nodiscard]] std::size_t mask_size(Location where = Location::current()) const {
    return detail::at(where, [&] { return erased().mask_size(); });
  }
};

}  // namespace cudnnxx
